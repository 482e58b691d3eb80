#pragma once

#include <memory>

#include "runtime/compile/toolchain/toolchain.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::backends::cuda::nvrtc {

// Gives a recipe with settled nvcc flags a key of its own, and the stand-in standard headers.
void complete(compile::Recipe& recipe);

// Compiles one kernel at a time in this process, with a precompiled header for each source. Throws
// ToolchainError if NVRTC is missing.
std::unique_ptr<compile::Toolchain> find_toolchain(const Settings& settings);

}  // namespace stoker::backends::cuda::nvrtc
