#pragma once

#include "base/files.hpp"
#include "runtime/settings.hpp"

namespace stoker::backends::cuda {

// nvcc, or the wrapper that stands for it. Throws ToolchainError, which says where it looked.
fs::path find_nvcc(const Settings& settings);

}  // namespace stoker::backends::cuda
