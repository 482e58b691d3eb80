#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/backends/backend.hpp"
#include "runtime/launch/device_state.hpp"
#include "runtime/launch/kernel_compiler.hpp"

namespace stoker::core {

// A target, and the facts that templates see when they are rendered for it.
struct Destination {
  std::string target;
  Facts facts;
  std::string model;  // Empty without a device.
};

// What a Runtime owns: a KernelCompiler, and from first use on, a driver with its devices.
class RuntimeState {
 public:
  explicit RuntimeState(const RuntimeOptions& options, Dependencies dependencies = {});
  // The scheduler's threads load kernels onto the devices, so they end first.
  ~RuntimeState() { compiler.shut_down(); }

  // A Runtime that uses `dependencies` in place of the real ones.
  static Runtime make_runtime(const RuntimeOptions& options, Dependencies dependencies);

  int device_count() { return static_cast<int>(devices().states.size()); }
  DeviceState& device(int ordinal);
  backends::Driver& driver() { return *devices().driver; }
  DeviceState& current_device() {
    Devices& all = devices();
    return all.states.size() == 1 ? usable(all, 0) : device(all.driver->current_device());
  }

  // For `target`, else for TARGET, else for the current device. Only the last opens a driver.
  Destination destination(std::string_view target);

  // The usable devices, if the driver has been opened.
  std::vector<DeviceState*> opened_devices() const;

  KernelCompiler compiler;

 private:
  struct Devices {
    std::unique_ptr<backends::Driver> driver;
    std::vector<std::unique_ptr<DeviceState>> states;  // Null for one that cannot run TARGET.
  };

  Devices& devices() {
    Devices* all = devices_.load(std::memory_order_acquire);
    return all != nullptr ? *all : open_devices();
  }
  DeviceState& usable(Devices& all, int ordinal) const {
    if (!all.states[ordinal]) refuse_device(all, ordinal);
    return *all.states[ordinal];
  }
  Devices& open_devices();
  [[noreturn]] void refuse_device(const Devices& all, int ordinal) const;

  const backends::Backend* backend_ = nullptr;  // As the settings choose it, if they do.
  std::mutex mutex_;
  std::unique_ptr<Devices> opened_;
  std::atomic<Devices*> devices_ = nullptr;
};

}  // namespace stoker::core
