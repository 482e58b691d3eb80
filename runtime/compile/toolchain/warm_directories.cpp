#include "runtime/compile/toolchain/warm_directories.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/fork.hpp"

namespace stoker::compile {

std::optional<WarmDirectory> WarmDirectories::take(const Digest& key) {
  const Lock lock(mutex_);
  if (std::exchange(process_, ::getpid()) != ::getpid()) directories_.clear();
  const auto found = std::ranges::find(directories_, key, &WarmDirectory::key);
  if (found == directories_.end()) return std::nullopt;
  WarmDirectory taken = std::move(*found);
  directories_.erase(found);
  std::error_code ignored;
  if (!fs::exists(taken.directory->files.path(), ignored)) return std::nullopt;
  return taken;
}

void WarmDirectories::put(WarmDirectory directory) {
  constexpr std::size_t kMostDirectories = 4;  // One with CUTLASS takes over 100 MB of TMPDIR.
  const Lock lock(mutex_);
  if (directories_.size() == kMostDirectories) directories_.erase(directories_.begin());
  directories_.push_back(std::move(directory));
}

}  // namespace stoker::compile
