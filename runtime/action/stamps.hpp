#pragma once

#include <fcntl.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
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
// `name` is relative to an open directory, or to the working one for AT_FDCWD.
std::optional<Stamp> stamp_in(int directory, const char* name);

// Digests of files by their stamps, so that an unchanged file is hashed once on a machine. A stamp
// counts only if an edit would have to change it. Thread-safe.
class StampCache {
 public:
  explicit StampCache(cache::Cache& store) : store_(store) {}

  std::optional<Digest> digest(std::string_view path, const Stamp& stamp);
  // Takes note of content that the caller read after it took `stamp`.
  Digest learn(std::string_view path, const Stamp& stamp, std::string_view content);

  // The digests outlive the process in one memo for each root directory, which all compiles that
  // use the directory share. A file below no loaded root belongs to the root "". These two use the
  // store, so the caller may hold no lock.
  void load(const std::string& root);
  void save();

  std::uint64_t files_hashed() const { return files_hashed_; }

 private:
  // A memo is stored as an array of these, sorted, in this machine's byte order.
  struct Row {
    Digest stamp;
    Digest content;
    friend auto operator<=>(const Row&, const Row&) = default;
  };
  struct Memo {
    std::vector<Row> rows;
    std::vector<Row> unsaved;
  };

  // Nothing for a stamp that could stand for other content too.
  std::optional<Digest> name_of(std::string_view path, const Stamp& stamp);
  std::optional<Digest> known(const Digest& name);
  void keep(std::string_view path, const Stamp& stamp, const Digest& digest);

  cache::Cache& store_;
  std::mutex mutex_;
  std::unordered_map<std::string, Memo> memos_;                            // By root.
  const Memo* last_memo_ = nullptr;                                        // The last to answer.
  std::unordered_map<Digest, Digest> learned_;                             // By name_of().
  std::unordered_map<std::uint64_t, std::optional<std::uint64_t>> disks_;  // By device.
  std::atomic<std::uint64_t> files_hashed_ = 0;
};

}  // namespace stoker::action
