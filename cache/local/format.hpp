#pragma once

// The format of stores and bundles, version 1.
//
// Both are SQLite files with application_id "STKR" and user_version 1. A store is in WAL mode, and
// a bundle is in rollback mode and holds no memos. A digest is 16 bytes, the high half first, each
// half big-endian. `data` is one zstd frame of `size` bytes. `used` is microseconds since 1970.
//
//   blobs    id, digest, size, data
//            `digest` is that of the content, and `id` its low half.
//   entries  id, key, toolchain, headers, binary, details, symbol, name, target, binary_bytes,
//            created, used, checksum, signature, imported
//            `headers`, `binary` and `details` name blobs. `created` is in seconds. `checksum`
//            covers `key` to `created`. `signature` is empty, or as trust.hpp says. `imported` is 1
//            if the entry came from a bundle or the remote tier, and means nothing in a bundle. The
//            top 32 bits of `id` come from the key and the rest from toolchain and headers, so the
//            entries of a key are neighbours.
//   memos    id, key, used, checksum, size, data
//            `checksum` covers key and content, and `id` is the key's low half.
//
// Rows are found by `id`, so a look-up walks one tree and no index. The full digest is compared
// afterwards: two rows that share an id can only push each other out.
//
// This version is frozen, down to the hashes in format.cpp that give ids and checksums. Even a new
// column takes a new version, since this one would take such a store for damaged and rebuild it.

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

#include "cache/entry.hpp"
#include "cache/local/sqlite.hpp"

namespace stoker::cache {

// A sound SQLite file of another program or another format version. It must be left as it is.
class ForeignFile : public StoreError {
 public:
  using StoreError::StoreError;
};

inline constexpr int kPageBytes = 4096;

enum class Kind { store, bundle };

// Turns an empty file into an empty database.
void create_tables(Connection& connection);
// Judges a file by its header alone, before SQLite locks it or lays a log over it. Throws
// Corruption or ForeignFile.
Kind check_header(const Connection& connection);
// Catches a change of version that is still in the log. Throws ForeignFile.
void check_version(Connection& connection);

inline std::int64_t row_id(const Digest& digest) { return static_cast<std::int64_t>(digest.low); }
std::int64_t row_id(const Entry& entry);
// The ids that a key's entries can have, both ends included.
std::pair<std::int64_t, std::int64_t> row_ids_of_key(const Digest& key);

inline std::array<Digest, 3> blobs_of(const Entry& entry) {
  return {entry.headers, entry.binary, entry.details};
}

Digest checksum_of(const Entry& entry);
Digest checksum_of_memo(const Digest& key, std::string_view value);

// The time in the unit of `used`.
std::int64_t now_in_microseconds();
inline constexpr std::int64_t kMicrosecondsPerSecond = 1'000'000;

}  // namespace stoker::cache
