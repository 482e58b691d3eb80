#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "base/fork.hpp"
#include "cache/local/deferred_writes.hpp"
#include "cache/local/directory.hpp"
#include "cache/local/writer.hpp"
#include "cache/locks/write_lock.hpp"
#include "cache/read_tier.hpp"
#include "cache/warnings.hpp"

namespace stoker::cache {

// The writing side of a store: it makes the file, keeps it within its size, and replaces it when it
// is damaged. Hits go through a ReadTier and share no lock with it. Thread-safe; throws StoreError.
class Store {
 public:
  Store(const Directory& directory, const Config& config, DeferredWrites& deferred,
        Warnings& warnings);

  // Evicts others to make room.
  TransferReport add(std::span<const Entry> entries, const BlobSource& source,
                     IfPresent if_present);
  // Makes the deferred writes, unless that would mean a wait.
  void flush();
  // Like flush(), and also empties the log if entries went into it or it has grown large.
  void settle();

  // Returns what was done, in words.
  std::string repair(const CorruptFile& corruption);
  RemovalReport collect_garbage(std::uint64_t max_bytes);
  RemovalReport clear();

 private:
  using Change = std::function<void(Writer&)>;

  // These run `body` under the write lock, and close the writer afterwards. The second does nothing
  // if it would have to wait.
  void take_turn(const std::function<void()>& body);
  void try_turn(const std::function<void()>& body);
  void run_turn(const std::function<void()>& body);

  // These need a turn.
  Writer& open(std::chrono::milliseconds patience);
  void commit(const Change& change, std::chrono::milliseconds patience);
  void commit_or_rebuild(const Change& change);
  std::uint64_t start_generation(const fs::path& salvage_from);
  std::string rebuild(const std::string& damage);
  void checkpoint(std::chrono::milliseconds patience);

  // A store of format 1 is left to the release that may still use it, until it is damaged or the
  // directory is over its limit. Then this moves its sound entries into the current store.
  void migrate();
  std::uint64_t old_bytes() const;

  std::uint64_t shrink(std::uint64_t limit, std::uint64_t goal, const std::set<Row>& spared);
  RemovalReport clean(const std::function<std::uint64_t()>& remove);
  std::optional<fs::path> newest_file() const;
  std::uint64_t remove_leftovers() const;

  const fs::path directory_;
  const bool is_private_;
  const bool trusts_everyone_;
  const std::uint64_t max_bytes_;
  const std::chrono::milliseconds patience_;
  DeferredWrites& deferred_;
  Warnings& warnings_;
  WriteLock write_lock_;
  std::atomic<std::uint64_t> bytes_{0};  // As of this object's last write.
  std::atomic<bool> wants_checkpoint_{false};
  // The write lock alone would do, if nobody ever deleted its file.
  std::mutex mutex_;
  std::optional<Writer> writer_;
};

}  // namespace stoker::cache
