#include "runtime/api/python/session.hpp"

#include <fmt/core.h>

namespace stoker::python {

std::function<void(LogLevel, std::string_view)> log_to(const std::string& logger) {
  return [logger](LogLevel level, std::string_view message) {
    post([logger, level, text = std::string(message)] {
      package_attribute("_interop", "log")(logger, static_cast<int>(level), text_to_python(text));
    });
  };
}

Device Session::device(int ordinal) {
  if (!is_driver_open) {
    blocking([&] { runtime.device_count(); });  // Opening it can take seconds.
    is_driver_open = true;
  }
  return ordinal < 0 ? runtime.current_device() : runtime.device(ordinal);
}

// All devices of a runtime are of one kind.
HostMemory Session::find_reach() {
  return reach_.emplace(host_tensors || device(-1).info().is_cpu ? HostMemory::any
                                                                 : HostMemory::pinned);
}

Device Session::device_for(const TensorReader& tensors) {
  try {
    const Device chosen = device(tensors.ordinal());
    check_reach(chosen.info(), tensors);
    return chosen;
  } catch (const InputError&) {
    if (tensors.ordinal() < runtime.device_count()) throw;
    Slot{tensors.on_device()}.refuse(fmt::format("is on device {}, but the runtime has only {}",
                                                 tensors.ordinal(), runtime.device_count()));
  }
}

void Session::check_reach(const DeviceInfo& device, const TensorReader& tensors) {
  if (!tensors.on_device().empty()) {
    if (device.is_cpu) {
      Slot{tensors.on_device()}.refuse(
          "is in a device's memory, but the runtime runs kernels on the CPU; `stoker doctor` says "
          "which drivers it finds");
    }
    if (tensors.ordinal() != device.ordinal) {
      Slot{tensors.on_device()}.refuse(fmt::format(
          "is on device {}, but the kernel is on device {}", tensors.ordinal(), device.ordinal));
    }
  }
  if (!tensors.on_host().empty()) {
    Slot{tensors.on_host()}.refuse(
        fmt::format("is in host memory, but the kernel runs on device {} ({}); move it there, pin "
                    "it, or run on the "
                    "CPU with the setting BACKEND=host",
                    device.ordinal, device.name));
  }
}

}  // namespace stoker::python
