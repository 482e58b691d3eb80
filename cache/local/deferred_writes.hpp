#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "cache/local/writer.hpp"

namespace stoker::cache {

// Use times and auxiliary values. They are not worth waiting for, so they stay in memory until the
// write lock happens to be free. Thread-safe.
class DeferredWrites {
 public:
  struct RowHash {
    std::size_t operator()(const Row& row) const noexcept { return row.id; }
  };

  struct Batch {
    std::unordered_map<Row, std::int64_t, RowHash> uses;  // Each hit adds to it.
    std::map<Digest, std::shared_ptr<const AuxValue>> aux;

    void write(Writer& writer) const;
  };

  void note_use(const Row& row);
  // True, at most once a second, when uses have been waiting for that long.
  bool is_due();
  // Drops the value if too many are waiting.
  void remember(const Digest& key, std::string_view value);
  std::optional<std::string> recall(const Digest& key);

  Batch waiting();
  // Forgets what has not changed since `batch` was taken.
  void written(const Batch& batch);

 private:
  std::mutex mutex_;
  Batch waiting_;
  std::int64_t next_write_ = 0;
};

}  // namespace stoker::cache
