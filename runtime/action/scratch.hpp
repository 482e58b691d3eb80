#pragma once

#include <string_view>

#include "base/files.hpp"
#include "runtime/settings/settings.hpp"

// Where compiles leave their temporary files.

namespace stoker::action {

inline constexpr std::string_view kWorkPrefix = "stoker-work-";
inline constexpr std::string_view kFailurePrefix = "stoker-failed-";

// Whether a shell would take the path as it is.
bool is_plain(std::string_view path);

// TMPDIR if it is plain, writable and has room, else the first usual directory that is.
// Throws ToolchainError if none is.
fs::path scratch_directory(const Settings& settings);

// Keeps sweep_scratch() away from a work directory while the result lives.
Descriptor mark_in_use(const fs::path& directory);

// Removes the work directories of killed processes, and failed sources that are a week old.
void sweep_scratch(const fs::path& scratch);

}  // namespace stoker::action
