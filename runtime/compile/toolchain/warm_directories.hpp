#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/digest.hpp"
#include "runtime/compile/headers/header_list.hpp"
#include "runtime/compile/toolchain/compile_dir.hpp"

namespace stoker::compile {

// A work folder in which a toolchain has left a precompiled header. It may serve another entry of
// the same source for as long as `headers` holds.
struct WarmFolder {
  cache::Digest key;
  std::shared_ptr<Workspace::Folder> folder;
  HeaderList headers;
};

// The few that were used last. A folder serves one compile at a time, and only in the process that
// made it. Thread-safe.
class WarmFolders {
 public:
  std::optional<WarmFolder> take(const cache::Digest& key);
  void put(WarmFolder folder);

 private:
  std::mutex mutex_;
  int process_ = 0;
  std::vector<WarmFolder> folders_;  // The oldest first.
};

}  // namespace stoker::compile
