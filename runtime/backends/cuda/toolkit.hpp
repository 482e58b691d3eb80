#pragma once

#include "base/files.hpp"
#include "runtime/core/settings.hpp"

namespace stoker::backends::cuda {

// nvcc, or the wrapper that stands for it. Throws ToolchainError, which says where it looked.
fs::path find_nvcc(const core::Settings& settings);

}  // namespace stoker::backends::cuda
