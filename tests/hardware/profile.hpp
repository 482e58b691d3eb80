#pragma once

#include <string>

namespace stoker::hardware {

// What the CUDA driver says about its first device, as JSON. docs/hardware.md describes the fields.
// Throws DriverError.
std::string read_profile();

}  // namespace stoker::hardware
