#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

// How a test sets up a stand-in driver library and sees what reached it. The stand-ins share no
// code with the library under test, so a mistake has to be made twice to go unseen.

namespace stoker::doubles {

using Extent = std::array<std::uint32_t, 3>;

// A launch that the stand-in accepted. It runs no code.
struct Launch {
  int device = 0;
  void* context = nullptr;
  void* stream = nullptr;
  std::string symbol;
  Extent grid = {1, 1, 1};
  Extent block = {1, 1, 1};
  Extent cluster = {1, 1, 1};
  std::uint32_t shared_bytes = 0;
  bool cooperative = false;
  bool dependent = false;
  std::uint32_t timeout_seconds = 0;
  // Each parameter's bytes, cut out as the binary says that the kernel reads them.
  std::vector<std::string> arguments;
};

// What the CUDA stand-in writes into a tensor map. Axis 0 is the innermost, as in the driver.
struct TensorMap {
  const void* address = nullptr;
  std::array<std::uint64_t, 5> sizes{};
  std::array<std::uint64_t, 4> strides{};  // In bytes, from axis 1.
  std::array<std::uint32_t, 5> box{};
  std::uint32_t rank = 0;
  int type = 0;
  int swizzle = 0;
  int l2_promotion = 0;
};

struct Machine {
  // For CUDA: a100, rtx4090, h100, b200, b300. For ACL: SoC names, such as Ascend910B3.
  std::vector<std::string> devices;
  int cuda_version = 13000;
};

class Control {
 public:
  // Until this is called the stand-in keeps no history, and a launch allocates nothing.
  virtual void start_recording() = 0;
  // Starts over as a process that has not touched the driver, and starts recording.
  virtual void reset(const Machine& machine) = 0;
  // The launches since the last call.
  virtual std::vector<Launch> take_launches() = 0;
  // How often a function was called. Besides, "create context" counts the contexts made,
  // "captured copy or memset" those that went into a graph, and "load at launch" the kernels that
  // were not on their device until they were launched.
  virtual int calls(const std::string& function) = 0;
  virtual void fail_next(const std::string& function, int status) = 0;
  // The next launch is accepted, and the device reports `status` when it is waited for.
  virtual void fault_next_launch(int status) = 0;
  virtual std::size_t live_allocations() = 0;
  virtual std::size_t live_events() = 0;
  // How far each launch moves the clock that events read. By default 10 microseconds, which is also
  // what a copy or a clearing takes.
  virtual void time_launches(std::function<double(const Launch&)> seconds) = 0;

 protected:
  ~Control() = default;
};

}  // namespace stoker::doubles
