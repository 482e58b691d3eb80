#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>

#include <stoker/store_reports.hpp>

#include "cache/local/reader.hpp"

namespace stoker::cache {

// Returns no blob for one that is missing or damaged.
using BlobSource = std::function<std::optional<PackedBlob>(const Digest&)>;

// `keep` still lets a signed entry replace another that came from elsewhere.
enum class IfPresent { keep, replace };

// The most that is copied into a store in one turn of its write lock, before compression.
inline constexpr std::uint64_t kWriteStep = std::uint64_t{32} << 20;

// Calls `step` with runs of entries that hold at most `most_bytes`, or with one larger entry. A
// small entry counts as 16 KiB, which bounds their number too.
void in_steps(std::span<const Entry> entries, std::uint64_t most_bytes,
              const std::function<void(std::span<const Entry>)>& step);

struct AuxValue {
  Digest key;
  Digest checksum;
  std::int64_t size = 0;
  std::string data;
};

// Changes a store, whose write lock the caller holds, or a file that nobody else knows of yet.
class Writer : public Reader {
 public:
  // Opens a store for one turn. Also throws Corruption or ForeignFile.
  static Writer open(const fs::path& file, std::chrono::milliseconds patience,
                     bool trusts_everyone);
  // Makes a new file, with neither locks nor a journal.
  static Writer create(const fs::path& file);
  // The last step in making a store.
  void turn_on_log();
  void transact(const std::function<void()>& body);

  // These belong in a transaction.

  // Asks `source` only for blobs that are not here or not sound. The entries count as used from
  // `used` on, in their order; without it they keep their own times.
  TransferReport add(std::span<const Entry> entries, const BlobSource& source, IfPresent if_present,
                     std::optional<std::int64_t> used = std::nullopt);
  void add(const AuxValue& value, std::int64_t used);
  void note_use(const Row& row, std::int64_t used);
  // Removes the row if it is still damaged or incomplete.
  void mend(const Row& corrupt);
  // Removes the least recently used until the file has at most `goal` bytes, or only `spared` are
  // left. Returns the number of entries removed.
  std::uint64_t evict(std::uint64_t goal, const std::set<Row>& spared);
  // Like evict(), but spares all entries.
  void trim_aux(std::uint64_t goal);
  std::uint64_t clear();
  void remove_unused_blobs();

  // The size that the file has after a checkpoint.
  std::uint64_t bytes();
  // Does nothing if a long read is still running after `patience`.
  void checkpoint(std::chrono::milliseconds patience);

 private:
  Writer(DatabaseFiles files, FileKind kind) : Reader(std::move(files), kind) {}

  // Looks for a dictionary only if the blob `is_new`. A copy has had that chance.
  void add(PackedBlob blob, std::int64_t family, bool is_new);
  void remove_entry(std::int64_t id);
  // Removes the blob and its dictionary, unless something else needs them.
  void release(const Digest& blob);
  void remove_if_unused(const Digest& blob);
  std::uint64_t bytes_in_use();
  void give_space_back();
};

}  // namespace stoker::cache
