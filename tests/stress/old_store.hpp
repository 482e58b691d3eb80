#pragma once

#include <fmt/core.h>
#include <sqlite3.h>

#include <algorithm>
#include <memory>
#include <random>
#include <string>

#include "base/files.hpp"
#include "cache/cache.hpp"
#include "cache/compression.hpp"
#include "cache/local/format.hpp"
#include "tests/stress/processes.hpp"

namespace stoker::stress {

// A directory that starts with a store of format 1, of `count` entries with binaries of 20 KB.
class OldStore {
 public:
  OldStore(fs::path directory, int count) : directory_(std::move(directory)), count_(count) {}

  static void write(const fs::path& directory, int count) {
    fs::create_directories(directory);
    sqlite3* opened = nullptr;
    sqlite3_open((directory / kName).c_str(), &opened);
    const std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle(opened, sqlite3_close);
    const auto run = [&](const std::string& sql) {
      const int status = sqlite3_exec(opened, sql.c_str(), nullptr, nullptr, nullptr);
      expect(status == SQLITE_OK, sqlite3_errmsg(opened));
    };
    run(read_file(STOKER_SOURCE_DIR "/tests/cache/format_1.sql") + "BEGIN");
    for (int number = 0; number < count; ++number) {
      const std::string binary = binary_of(number);
      const cache::Entry entry{key_of(number),
                               {},
                               digest_of("headers"),
                               digest_of(binary),
                               digest_of("details"),
                               "symbol",
                               "name",
                               "sm_90a",
                               binary.size()};
      run(fmt::format("INSERT INTO blobs VALUES({}, X'{}', {}, X'{}');",
                      cache::row_id(entry.binary), entry.binary.hex(), binary.size(),
                      hex_of(cache::pack(binary))));
      run(fmt::format(
          "INSERT INTO entries VALUES({}, X'{}', X'{}', X'{}', X'{}', X'{}', 'symbol', 'name', "
          "'sm_90a', {}, 0, 0, X'{}', X'', 0)",
          cache::row_id(entry), entry.key.hex(), entry.toolchain.hex(), entry.headers.hex(),
          entry.binary.hex(), entry.metadata.hex(), binary.size(),
          cache::checksum_of(entry, 1).hex()));
    }
    // The auxiliary cache is left behind, so all entries fit in less room than the old store took.
    run(
        fmt::format("INSERT INTO memos VALUES(1, X'', 0, X'', 0, zeroblob({})); COMMIT; PRAGMA "
                    "journal_mode = WAL",
                    100'000 + 500 * count));
  }

  bool is_migrated() const { return !fs::exists(directory_ / kName); }

  void migrate() const {
    std::error_code is_gone;
    const std::uint64_t bytes = fs::file_size(directory_ / kName, is_gone);
    if (!is_gone) open().collect_garbage(bytes - 1);
  }

  // Throws unless every entry is served whole.
  void check() const {
    cache::Cache cache = open();
    for (int number = 0; number < count_; ++number) {
      const cache::Lookup found = cache.find(key_of(number));
      expect(!found.entries.empty() && cache.read(found.entries[0].binary) == binary_of(number),
             fmt::format("entry {} is lost. {}", number, found.failure));
    }
  }

  cache::Cache open() const {
    const auto warn = [](const std::string& text) { fmt::print(stderr, "warning: {}\n", text); };
    return cache::Cache({.locations = {directory_}, .mode = cache::Mode::local, .warn = warn});
  }

 private:
  static constexpr const char* kName = "store-v1.1.db";

  static Digest key_of(int number) { return digest_of(std::to_string(number)); }
  // It packs to 5 KB, as one of DeepGEMM's does in a store.
  static std::string binary_of(int number) {
    std::string binary(20'000, static_cast<char>(number));
    std::generate_n(binary.begin(), 5'000, std::minstd_rand(number + 1));
    return binary;
  }
  static std::string hex_of(std::string_view bytes) {
    std::string text(2 * bytes.size(), '0');
    for (std::size_t i = 0; i < text.size(); ++i)
      text[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 == 0 ? 4 : 0) & 15];
    return text;
  }

  const fs::path directory_;
  const int count_;
};

}  // namespace stoker::stress
