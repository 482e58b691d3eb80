#pragma once

// The format of stores and bundles, version 2.
//
// Both are SQLite files with application_id "STKR" and user_version 2. A store is in WAL mode. A
// bundle is in rollback mode, and its `aux` is empty. A digest is 16 bytes, the high half first,
// each half big-endian. `data` is one zstd frame of `size` bytes. `used` is microseconds since
// 1970.
//
//   blobs    id, digest, size, data, dictionary, family
//            `digest` is that of the content, and `id` its low half. `dictionary` is NULL, or the
//            digest of the blob that is the frame's zstd dictionary. That blob is in the same file,
//            and has no dictionary itself. `family` is NULL, or a number that a writer gives to
//            blobs that may serve as dictionaries for alike ones.
//   entries  id, key, toolchain, headers, binary, metadata, symbol, name, target, binary_bytes,
//            created, used, checksum, signature, imported, kind, jit, compile_time
//            `headers`, `binary` and `metadata` name blobs. `created` is in seconds, and
//            `compile_time` in microseconds. `kind` is an EntryKind; an unknown one is kept and
//            shipped like any other. `checksum` covers all but `used`, `signature` and `imported`.
//            `signature` is empty, or as trust.hpp says. `imported` is 1 if the entry came from a
//            bundle or the remote tier, and means nothing in a bundle. The top 32 bits of `id` come
//            from the key and the rest from toolchain and headers, so the entries of a key are
//            neighbours.
//   aux      id, key, used, checksum, size, data
//            The auxiliary cache. `checksum` covers key and content, and `id` is the key's low
//            half.
//
// Rows are found by `id`, so a look-up walks one tree and no index. The full digest is compared
// afterwards: two rows that share an id can only push each other out.
//
// Version 1 is read as it is, and never written. It lacks `dictionary`, `family`, `kind`, `jit` and
// `compile_time`, and calls `metadata` `details`. An entry is a kernel there, or a tuning record if
// its symbol is "(note)". Its auxiliary cache is ignored.
//
// A version is frozen, down to the hashes in format.cpp that give ids and checksums. Even a new
// column takes a new version, since this one would take such a store for damaged and rebuild it.

#include <array>
#include <cstdint>
#include <optional>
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

// A new version also takes new file names (see file_names.hpp), so that both can share a directory.
inline constexpr int kFormatVersion = 2;

enum class FileKind { store, bundle };

struct FileHeader {
  FileKind kind;
  int version;
};

// Turns an empty file into an empty database.
void create_tables(Connection& connection);
// Judges a file by its header alone, before it is locked or a log is laid over it. Throws
// Corruption or ForeignFile.
FileHeader check_header(const DatabaseFiles& files);
// Throws ForeignFile.
void check_version(Connection& connection);

inline std::int64_t row_id(const Digest& digest) { return static_cast<std::int64_t>(digest.low); }
std::int64_t row_id(const Entry& entry);
// The ids that a key's entries can have, both ends included.
std::pair<std::int64_t, std::int64_t> row_ids_of_key(const Digest& key);

inline std::array<Digest, 3> blobs_of(const Entry& entry) {
  return {entry.headers, entry.binary, entry.metadata};
}

// Tuning records travel with what was compiled, but no report counts them.
inline bool is_counted(const Entry& entry) { return entry.kind != EntryKind::tuning; }
// The JIT's name as listings show it.
inline std::string_view jit_of(const Entry& entry) {
  return entry.jit.empty() ? "Stoker" : std::string_view(entry.jit);
}

// `compile_seconds` as it is stored, and back.
std::int64_t compile_time_of(const Entry& entry);
double compile_seconds_of(std::int64_t compile_time);

// An entry as version 1 spells it, if it can, and back.
std::optional<Entry> to_version_1(Entry entry);
Entry from_version_1(Entry entry);

// With version 1, `entry` is in that version's spelling.
Digest checksum_of(const Entry& entry, int version = kFormatVersion);
Digest checksum_of_aux(const Digest& key, std::string_view value);

// The time in the unit of `used`.
std::int64_t now_in_microseconds();
inline constexpr std::int64_t kMicrosecondsPerSecond = 1'000'000;

}  // namespace stoker::cache
