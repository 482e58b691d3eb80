#pragma once

#include <chrono>
#include <memory>
#include <string_view>

#include "runtime/backends/driver.hpp"

namespace stoker::backends::cpu {

// One device: this process's cores and memory. A launch is complete on return, and a kernel's fault
// is that launch's DriverError. `time_limit` ends a launch whose threads spin; zero is none.
std::unique_ptr<Driver> open_cpu_driver(std::string_view target, std::chrono::seconds time_limit);

}  // namespace stoker::backends::cpu
