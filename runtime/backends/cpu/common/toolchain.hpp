#pragma once

#include <memory>

#include "runtime/compile/toolchain/toolchain.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::backends::cpu {

// Adds all that the compiler is told, so that it is part of the key.
void add_compiler_flags(compile::Recipe& recipe, const Settings& settings);

// The system's C++ compiler: HOST_COMPILER, else c++, g++ or clang++. Throws ToolchainError.
std::unique_ptr<compile::Toolchain> find_system_compiler(const Settings& settings);

}  // namespace stoker::backends::cpu
