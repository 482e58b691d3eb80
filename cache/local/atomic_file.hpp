#pragma once

#include <cstdint>

#include "base/files.hpp"

namespace stoker::cache {

// A hidden name for a file that is being written, so that the finished file appears all at once.
class AtomicFile {
 public:
  explicit AtomicFile(const fs::path& directory);

  const fs::path& path() const { return path_; }
  // Flushes the file and renames it, replacing `destination`. Throws StoreError.
  void install(const fs::path& destination) const;

 private:
  fs::path path_;
  TempPath file_;  // Removed at the end, unless install() has renamed it.
  TempPath log_;
};

// Best effort. Returns the bytes freed.
std::uint64_t remove_file(const fs::path& file);
// Whether a file was last written so long ago that its writer must be done or dead.
bool has_settled(const fs::path& file);

}  // namespace stoker::cache
