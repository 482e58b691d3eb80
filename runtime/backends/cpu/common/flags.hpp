#pragma once

#include <string>
#include <vector>

namespace stoker::backends::cpu {

// Of the flags that were written for a device's compiler, those that decide what the source says:
// include directories, forced includes, defines and the C++ standard, as gcc and clang spell them.
// The others steer the device's code or its numerics, and are dropped.
std::vector<std::string> portable_flags(const std::vector<std::string>& flags);

}  // namespace stoker::backends::cpu
