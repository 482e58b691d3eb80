#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "cache/local/directory.hpp"
#include "cache/local/writer.hpp"

namespace stoker::cache {

// The bundles that machines publish to one directory. It needs no lock, since a network file system
// may have none: a bundle appears by rename under a new name, never changes, and is removed by a
// merge only after its replacement is in place. Throws StoreError.
class SharedDirectory {
 public:
  // More bundles than this are merged down to half as many.
  static constexpr std::size_t kMaxBundles = 16;

  // `build_directory` is a local directory in which bundles are built.
  SharedDirectory(Directory directory, Directory build_directory)
      : directory_(std::move(directory)), build_directory_(std::move(build_directory)) {}

  // Returns the new bundle.
  fs::path publish(std::span<const Entry> entries, const BlobSource& source) const;
  // Merges small bundles, and removes the oldest, except `spared`, down to `max_bytes`. Returns the
  // bytes that were evicted.
  std::uint64_t tidy(std::uint64_t max_bytes, const fs::path& spared = {}) const;
  // Replaces the bundles by one that holds what is sound in them. Returns how many are gone.
  std::size_t merge(const std::vector<fs::path>& bundles) const;

 private:
  struct Bundle {
    fs::path path;
    std::uint64_t bytes;
    fs::file_time_type written;
  };

  std::vector<Bundle> list() const;
  fs::path write(const std::function<void(Writer&)>& fill) const;

  Directory directory_;
  Directory build_directory_;
};

}  // namespace stoker::cache
