#include "cache/local/format.hpp"

#include <endian.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <string>

namespace stoker::cache {
namespace {

constexpr std::uint32_t kApplicationId = 0x53544b52;  // "STKR"
constexpr std::string_view kVersion1TuningSymbol = "(note)";

// The indexes tell whether a blob is still needed.
constexpr std::string_view kTables = R"(
CREATE TABLE blobs(id INTEGER PRIMARY KEY, digest BLOB, size INTEGER, data BLOB, dictionary BLOB,
  family INTEGER);
CREATE TABLE entries(id INTEGER PRIMARY KEY, key BLOB, toolchain BLOB, headers BLOB, binary BLOB,
  metadata BLOB, symbol TEXT, name TEXT, target TEXT, binary_bytes INTEGER, created INTEGER,
  used INTEGER, checksum BLOB, signature BLOB, imported INTEGER, kind INTEGER, jit TEXT,
  compile_time INTEGER);
CREATE TABLE aux(id INTEGER PRIMARY KEY, key BLOB, used INTEGER, checksum BLOB, size INTEGER,
  data BLOB);
CREATE INDEX by_headers ON entries(headers);
CREATE INDEX by_binary ON entries(binary);
CREATE INDEX by_metadata ON entries(metadata);
CREATE INDEX by_dictionary ON blobs(dictionary) WHERE dictionary IS NOT NULL;
CREATE INDEX by_family ON blobs(family) WHERE family IS NOT NULL;
)";

constexpr std::uint64_t kVariantBits = 0xffff'ffff;

void require_version(const fs::path& file, std::int64_t version) {
  if (version >= 1 && version <= kFormatVersion) return;
  throw ForeignFile(fmt::format("{} has {} format ({}; this version of Stoker reads 1 to {})",
                                file.string(), version > kFormatVersion ? "a newer" : "an unknown",
                                version, kFormatVersion));
}

// The hash of 64-bit words, big-endian. It runs on every hit, so unlike KeyBuilder it allocates
// nothing.
template <typename... Words>
Digest hash_words(Words... words) {
  const std::array<std::uint64_t, sizeof...(Words)> bytes{htobe64(words)...};
  return digest_of({reinterpret_cast<const char*>(bytes.data()), sizeof bytes});
}

}  // namespace

void create_tables(Connection& connection) {
  // auto_vacuum only takes effect before the first table.
  connection.run_script(
      fmt::format("PRAGMA page_size = {}; PRAGMA auto_vacuum = INCREMENTAL; "
                  "BEGIN; PRAGMA application_id = {}; PRAGMA user_version = {}; {} COMMIT;",
                  kPageBytes, kApplicationId, kFormatVersion, kTables));
}

FileHeader check_header(const DatabaseFiles& files) {
  const std::string header = files.peek(100);
  const auto number_at = [&](std::size_t offset) {
    std::uint32_t number = 0;
    std::memcpy(&number, &header[offset], sizeof number);
    return be32toh(number);
  };
  const std::string& file = files.path().native();
  if (!header.starts_with("SQLite format 3")) {
    throw Corruption(fmt::format("{} is damaged, or is not a Stoker store or bundle", file));
  }
  if (number_at(68) != kApplicationId) {
    throw ForeignFile(fmt::format("{} is another program's database", file));
  }
  require_version(files.path(), number_at(60));
  const char journal = header[18];
  if (journal != header[19] || (journal != 1 && journal != 2)) {
    throw Corruption(fmt::format("{} is damaged (its header names no journal mode)", file));
  }
  return {journal == 2 ? FileKind::store : FileKind::bundle, static_cast<int>(number_at(60))};
}

void check_version(Connection& connection) {
  require_version(connection.file(), connection.integer("PRAGMA user_version"));
}

std::int64_t row_id(const Entry& entry) {
  const Digest variant = hash_words(entry.key.high, entry.key.low, entry.toolchain.high,
                                    entry.toolchain.low, entry.headers.high, entry.headers.low);
  return static_cast<std::int64_t>((entry.key.low & ~kVariantBits) | (variant.low & kVariantBits));
}

std::pair<std::int64_t, std::int64_t> row_ids_of_key(const Digest& key) {
  return {static_cast<std::int64_t>(key.low & ~kVariantBits),
          static_cast<std::int64_t>(key.low | kVariantBits)};
}

std::int64_t compile_time_of(const Entry& entry) {
  // Another JIT may report any number, NaN included.
  if (!(entry.compile_seconds > 0)) return 0;
  return std::llround(std::min(entry.compile_seconds, 1e8) * kMicrosecondsPerSecond);
}

double compile_seconds_of(std::int64_t compile_time) {
  return static_cast<double>(compile_time) / kMicrosecondsPerSecond;
}

std::optional<Entry> to_version_1(Entry entry) {
  if (!entry.jit.empty()) return std::nullopt;
  if (entry.kind == EntryKind::kernel && entry.symbol != kVersion1TuningSymbol) return entry;
  if (entry.kind != EntryKind::tuning || !entry.symbol.empty()) return std::nullopt;
  entry.symbol = kVersion1TuningSymbol;
  return entry;
}

Entry from_version_1(Entry entry) {
  if (entry.symbol == kVersion1TuningSymbol) {
    entry.kind = EntryKind::tuning;
    entry.symbol.clear();
  }
  return entry;
}

Digest checksum_of(const Entry& entry, int version) {
  const Digest first = hash_words(
      entry.key.high, entry.key.low, entry.toolchain.high, entry.toolchain.low, entry.headers.high,
      entry.headers.low, entry.binary.high, entry.binary.low, entry.metadata.high,
      entry.metadata.low, digest_of(entry.symbol).low, digest_of(entry.name).low,
      digest_of(entry.target).low, entry.binary_bytes, entry.created);
  if (version == 1) return first;
  return hash_words(first.high, first.low, static_cast<std::uint64_t>(entry.kind),
                    digest_of(entry.jit).low, compile_time_of(entry));
}

Digest checksum_of_aux(const Digest& key, std::string_view value) {
  const Digest content = digest_of(value);
  return hash_words(key.high, key.low, content.high, content.low);
}

std::int64_t now_in_microseconds() {
  using namespace std::chrono;
  return duration_cast<microseconds>(system_clock::now().time_since_epoch()).count();
}

}  // namespace stoker::cache
