#pragma once

#include <memory>

#include "runtime/backends/driver.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::backends::ascend {

// Opens libascendcl.so and initializes ACL, unless the host has. It creates no context. Throws
// DriverError if there is no ACL of CANN 8.5 or later, no device, or an unsupported chip.
std::unique_ptr<Driver> open_driver(const Settings& settings);

}  // namespace stoker::backends::ascend
