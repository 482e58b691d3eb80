#pragma once

#include "runtime/backends/backend.hpp"

namespace stoker::backends::cpu {

// Compiles a device's source with the system's C++ compiler, and runs it on the CPU.
const Backend& backend();

}  // namespace stoker::backends::cpu
