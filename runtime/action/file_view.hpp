#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/digest.hpp"
#include "cache/cache.hpp"

namespace stoker::action {

// Files' times are in nanoseconds.
inline constexpr std::int64_t kSecond = 1'000'000'000;

// What stat() says of a file or directory.
struct Stamp {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::int64_t modified = 0;  // Nanoseconds since 1970.
  std::int64_t changed = 0;   // The ctime, which no program can set.
  bool is_directory = false;

  using Identity = std::pair<std::uint64_t, std::uint64_t>;
  Identity identity() const { return {device, inode}; }
  friend bool operator==(const Stamp&, const Stamp&) = default;
};

// These two also know the embedded files. The second throws InputError.
std::optional<Stamp> stamp_of(const std::string& path);
std::string content_of(const std::string& path);
// The names in a directory, in any order. Unset if it cannot be listed.
std::optional<std::vector<std::string>> names_in(const std::string& directory);

// Digests of files by their stamps, so that an unchanged file is hashed once on a machine. A stamp
// counts only if an edit would have to change it. Thread-safe.
class StampCache {
 public:
  explicit StampCache(cache::Cache& store) : store_(store) {}

  std::optional<Digest> digest(const std::string& path, const Stamp& stamp);
  // Takes note of content that the caller read after it took `stamp`.
  Digest learn(const std::string& path, const Stamp& stamp, std::string_view content);

  // The stamps of one group of files outlive the process as one memo.
  void load(const Digest& group);
  void save(const Digest& group, std::span<const Stamp> stamps);

  std::uint64_t files_hashed() const { return files_hashed_; }

 private:
  // Nothing for a stamp that could stand for other content too. `path` may be empty.
  std::optional<Digest> name_of(const std::string& path, const Stamp& stamp);
  void keep(const std::string& path, const Stamp& stamp, const Digest& digest);

  cache::Cache& store_;
  std::mutex mutex_;
  std::unordered_map<Digest, Digest> digests_;                             // By name_of().
  std::unordered_map<std::uint64_t, std::optional<std::uint64_t>> disks_;  // By device.
  std::unordered_map<Digest, Digest> saved_;  // A hash of each group's memo.
  std::atomic<std::uint64_t> files_hashed_ = 0;
};

// The file system at one time: each path is looked at once. Not thread-safe.
class FileView {
 public:
  explicit FileView(StampCache& stamps) : stamps_(stamps) {}

  // Null if there is nothing at the path. The result lives as long as the view.
  const Stamp* stamp(const std::string& path);
  // Nothing for a file that is missing or unreadable.
  std::optional<Digest> digest(const std::string& path);
  // Reads the file. digest() then answers for this very content.
  std::optional<std::string> read(const std::string& path);
  // As stamp() == nullptr. A compile looks for thousands of paths in a few directories, so these
  // answers come from the directories' listings.
  bool is_absent(const std::string& path);
  // Whether every path that it has looked at is still as it was then.
  bool is_current() const;

 private:
  struct Directory {
    int questions = 0;
    std::optional<std::unordered_set<std::string>>
        names;  // In lower case, which some disks ignore.
  };

  StampCache& stamps_;
  std::unordered_map<std::string, Directory> directories_;
  std::unordered_map<std::string, bool> absent_;
  std::unordered_map<std::string, std::optional<Stamp>> seen_;
  std::unordered_map<std::string, std::optional<Digest>> digests_;
};

}  // namespace stoker::action
