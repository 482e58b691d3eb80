#pragma once

#include <memory>

#include "runtime/compile/toolchain/toolchain.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::backends::cuda {

// One `nvcc -ptx` for a batch, then ptxas for each kernel. Throws ToolchainError if nvcc is
// missing.
std::unique_ptr<compile::Toolchain> find_nvcc_toolchain(const Settings& settings);

}  // namespace stoker::backends::cuda
