#pragma once

#include <memory>

#include "runtime/backends/driver.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::backends::cuda {

// Opens libcuda.so.1 and starts it, after which a forked child cannot use CUDA. It creates no
// context. Throws DriverError if there is no driver or no device.
std::unique_ptr<Driver> open_driver(const Settings& settings);

}  // namespace stoker::backends::cuda
