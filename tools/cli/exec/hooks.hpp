#pragma once

#include <string>
#include <string_view>

#include "base/files.hpp"
#include "runtime/settings/settings.hpp"
#include "tools/cli/console.hpp"

namespace stoker::cli::exec {

struct Places {
  fs::path hooks;   // For overlays, links to the wrappers, and Triton's module.
  fs::path caches;  // Empty, for the JITs' own caches.
  // Differs at every start. Empty for the lasting hooks of --print-env, which are written ahead of
  // time, and so cannot depend on what the store holds.
  std::string start_id{};
};

// Writes the hooks, and returns the environment variables that lead every JIT to them.
// Throws ToolchainError if the wrappers are not installed, and a file system's errors.
TextMap write_hooks(const Places& places, const Settings& settings, Console& console);

// `text`, in quotes if a shell needs them.
std::string shell_word(std::string_view text);

}  // namespace stoker::cli::exec
