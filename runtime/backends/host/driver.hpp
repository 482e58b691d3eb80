#pragma once

#include <memory>
#include <string_view>

#include "runtime/backends/driver.hpp"

namespace stoker::backends::host {

// One device: this process's cores and memory. A launch is complete on return, and a kernel's fault
// is that launch's DriverError.
std::unique_ptr<Driver> open_cpu_driver(std::string_view target);

}  // namespace stoker::backends::host
