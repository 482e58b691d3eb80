#pragma once

#include <string>
#include <vector>

namespace stoker::backends::cpu {

// Picks from a device compiler's flags those that affect preprocessing: include directories, forced
// includes, defines and the C++ standard. They come back as gcc and clang spell them.
// The others only affect the device's code or its numerics, and are dropped.
std::vector<std::string> portable_flags(const std::vector<std::string>& flags);

}  // namespace stoker::backends::cpu
