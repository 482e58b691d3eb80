#include "runtime/compile/toolchain/warm_directories.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/fork.hpp"

namespace stoker::compile {

std::optional<WarmFolder> WarmFolders::take(const cache::Digest& key) {
  const Lock lock(mutex_);
  if (std::exchange(process_, ::getpid()) != ::getpid()) folders_.clear();
  const auto found = std::ranges::find(folders_, key, &WarmFolder::key);
  if (found == folders_.end()) return std::nullopt;
  WarmFolder taken = std::move(*found);
  folders_.erase(found);
  std::error_code ignored;
  if (!fs::exists(taken.folder->files.path(), ignored)) return std::nullopt;
  return taken;
}

void WarmFolders::put(WarmFolder folder) {
  constexpr std::size_t kMostFolders = 4;  // One with CUTLASS takes over 100 MB of TMPDIR.
  const Lock lock(mutex_);
  if (folders_.size() == kMostFolders) folders_.erase(folders_.begin());
  folders_.push_back(std::move(folder));
}

}  // namespace stoker::compile
