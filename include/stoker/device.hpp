#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/argument.hpp>
#include <stoker/future.hpp>
#include <stoker/kernel.hpp>
#include <stoker/plan.hpp>
#include <stoker/source.hpp>
#include <stoker/value.hpp>

namespace stoker {

namespace core {
class DeviceState;
}

struct DeviceInfo {
  int ordinal = 0;
  std::string name;
  std::string target;
  Facts facts;  // Such as "device.sm_count".
  bool is_cpu = false;
};

// Device memory, for programs that have no allocator of their own. It must not outlive its Runtime.
using DeviceMemory = std::shared_ptr<void>;

struct Timing {
  double seconds = 0;  // The median of the runs.
  double spread = 0;   // The range of their middle half, as a share of the median.
  int runs = 0;
};

struct TimingOptions {
  double seconds = 0.1;  // Roughly how long to measure, in 3 to 100 runs.
  // Called before each run. What it launches is not timed.
  std::function<void()> prepare;
};

// One device of a Runtime. Cheap to copy, thread-safe, and valid as long as the Runtime.
class Device {
 public:
  explicit Device(core::DeviceState& state) : state_(&state) {}

  const DeviceInfo& info() const;

  // These are as on Runtime, for this device.
  Kernel kernel(Name template_name, Values values, const LookupOptions& options = {}) const;
  Kernel kernel(const Source& source, std::string_view kernel_name = {},
                const LookupOptions& options = {}) const;
  KernelFuture request(Name template_name, Values values) const;
  KernelFuture request(const Source& source, std::string_view kernel_name = {}) const;
  void call(Name template_name, List<Argument> arguments, const CallOptions& options = {}) const;
  std::vector<std::size_t> workspace_bytes(Name template_name, List<Argument> arguments,
                                           Values values = {}) const;

  DeviceMemory allocate(std::size_t bytes) const;
  // The copies are complete on return.
  void copy_in(void* device, const void* host, std::size_t bytes) const;
  void copy_out(void* host, const void* device, std::size_t bytes) const;
  // Copies within the device, asynchronously on the default stream.
  void copy(void* to, const void* from, std::size_t bytes) const;
  // Waits for the stream. Throws DriverError if one of its kernels faulted.
  void synchronize(void* stream = nullptr) const;
  // Times what `work` launches on the default stream, with the device's own events. A warm-up comes
  // first, and each run finds the L2 cache cold.
  Timing time(const std::function<void()>& work, const TimingOptions& options = {}) const;

 private:
  friend class PeerMemory;

  core::DeviceState* state_;
};

}  // namespace stoker
