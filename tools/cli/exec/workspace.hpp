#pragma once

#include <string>

#include "base/files.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::cli::exec {

// An empty private directory for one run of an engine. Its path is the same at every start, unless
// another run is using that one. This matters because paths get into compiled code, and into the
// keys of caches that Stoker leaves alone: vLLM keys its compiled graphs on CUDA_HOME.
class Workspace {
 public:
  // Only runs of one `kind` ever use the same path. Throws StoreError, or a file system's error.
  explicit Workspace(const Settings& settings, const std::string& kind = {});
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  // Removes it, unless a process that the command left behind may still need it.
  ~Workspace();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  Descriptor lock_;  // The command inherits it.
};

// The two lasting directories of --print-env, emptied. `named` is --hooks-dir. Throws InputError if
// it holds anything but earlier hooks.
fs::path empty_hooks_directory(const std::string& named, const Settings& settings);
fs::path empty_caches_directory(const Settings& settings);

}  // namespace stoker::cli::exec
