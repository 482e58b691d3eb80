#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "runtime/settings/settings.hpp"

// Where CANN is installed. Nothing here starts a program.

namespace stoker::backends::ascend {

struct Toolkit {
  fs::path compiler;
  fs::path linker;
  fs::path root;        // Empty for a compiler that lies outside any toolkit.
  fs::path headers;     // Ascend C's `asc/include`, if the root has it.
  std::string version;  // "9.2.0". Empty if the root does not say.
};

// Throws ToolchainError, which says where it looked, also for a CANN older than 8.5.
Toolkit find_toolkit(const Settings& settings);

// In an overlay that stoker-bisheng wrote, the link to the toolkit that it mirrors.
inline constexpr const char* kOverlayLink = ".stoker-cann";
// That toolkit, or `root` itself if it is no overlay.
fs::path behind_overlay(const fs::path& root);

// The directories that may be CANN's root, best first. They need not exist.
std::vector<fs::path> possible_roots(const Settings& settings);

}  // namespace stoker::backends::ascend
