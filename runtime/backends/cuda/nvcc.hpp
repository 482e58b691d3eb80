#pragma once

#include <memory>

#include "runtime/compile/toolchain/toolchain.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::backends::cuda {

// One `nvcc -ptx` for a batch, then ptxas for each kernel. Throws ToolchainError if nvcc is
// missing.
std::unique_ptr<compile::Toolchain> find_nvcc_toolchain(const Settings& settings);

// Whether nvcc says that it does not know the target. Throws ToolchainError.
bool nvcc_lacks(const std::string& target, const Settings& settings);

}  // namespace stoker::backends::cuda
