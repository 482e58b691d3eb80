#pragma once

#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::backends::cuda {

// In the overlay that `stoker exec` names in CUDA_HOME, the link to the toolkit that it mirrors.
inline constexpr const char* kOverlayLink = ".stoker-cuda";

// nvcc, or the wrapper that stands for it, but never stoker-nvcc. Throws ToolchainError, which says
// where it looked.
fs::path find_nvcc(const Settings& settings);

// Where a toolkit's libraries may be, in the order in which find_nvcc() looks. They need not exist.
std::vector<fs::path> toolkit_roots(const Settings& settings);

// What is in `parent` under a name that starts so, the highest version first.
std::vector<fs::path> versions_in(const fs::path& parent, std::string_view prefix);

}  // namespace stoker::backends::cuda
