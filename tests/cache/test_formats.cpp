#include <cerrno>

#include "cache/local/format.hpp"
#include "tests/cache/damage.hpp"
#include "tests/cache/faults.hpp"
#include "tests/cache/fixture.hpp"

namespace stoker::test {
namespace {

using namespace cache;

struct FormatFixture : CacheFixture {
  // A file of format 1 with one entry.
  static void write_old(const fs::path& file, const std::string& journal = "WAL") {
    fs::create_directories(file.parent_path());
    run_sql(file, read_file(STOKER_SOURCE_DIR "/tests/cache/format_1.sql") +
                      "PRAGMA journal_mode = " + journal);
  }

  const Record old{
      key_of(1), digest_of("toolchain"), "headers", "binary", "details", "symbol", "name",
      "sm_90a"};
  const fs::path old_store = directory / "store-v1.3.db";
};

TEST_CASE_FIXTURE(FormatFixture, "a bundle of format 1 serves, and can be imported") {
  write_old(root / "old.bundle", "DELETE");
  Cache layered(config({root / "old.bundle"}));
  CHECK(serves(layered, old));
  Cache cache(config());
  CHECK(cache.import_bundle(root / "old.bundle").entries == 1);
  CHECK(serves(cache, old));
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(FormatFixture,
                  "a store of format 1 serves beside the new one, and is not changed") {
  write_old(old_store);
  const std::string before = read_file(old_store);
  {
    Cache cache(config());
    CHECK(serves(cache, old));
    put_range(cache, 2, 4);
    CHECK(serves(cache, old));
    cache.touch(cache.find(old.key).entries.at(0));
    CHECK(cache.stats().entries == 3);
    CHECK(cache.verify().sound == 3);
    CHECK(cache.collect_garbage(1 << 30).entries == 0);
  }
  CHECK((read_file(old_store) == before));

  Cache cache(config());
  CHECK(cache.clear().entries == 3);
  CHECK_FALSE(serves(cache, old));
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(FormatFixture, "a store of format 1 is moved into the new one when it must go") {
  write_old(old_store);
  fill(2, 3);
  Config settings = config();
  settings.max_bytes = fs::file_size(store_file) + fs::file_size(old_store) - 1;
  Cache cache(settings);
  SUBCASE("at the limit") { put_range(cache, 3, 4, 10); }
  SUBCASE("in gc") { cache.collect_garbage(settings.max_bytes); }
  SUBCASE("after a move that did not get to remove it") {
    {
      Faults faults(directory);
      faults.unlink = {EBUSY, Faults::kAlways};
      cache.collect_garbage(settings.max_bytes);
    }
    REQUIRE(fs::exists(old_store));
    CHECK(cache.list().size() == 2);
    cache.collect_garbage(settings.max_bytes);
  }
  SUBCASE("for damage") {
    run_sql(old_store, "INSERT INTO blobs VALUES (1, X'00', 1, X'00')");
    CHECK_CONTAINS(cache.verify().problems.at(0), "moved to the current store");
    CHECK(cache.verify().problems.empty());
  }
  CHECK_FALSE(fs::exists(old_store));
  Cache later(config());
  CHECK(serves(later, old));
  CHECK(serves(later, record_of(2)));
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(FormatFixture, "published bundles of format 1 are not merged into a new format") {
  const fs::path published = directory / "published-v1.0.bundle";
  write_old(published, "DELETE");
  Config settings = config();
  settings.mode = Mode::shared;
  Cache cache(settings);
  for (int number = 2; number < 20; ++number) {
    put_range(cache, number, number + 1);
    cache.publish();
  }
  CHECK(names_in(directory).size() < 18);
  CHECK(fs::exists(published));
  CHECK(serves(cache, old));
  cache.clear();
  CHECK(names_in(directory).empty());
}

// If this fails, the format has changed: raise its version, or files in the field stop working.
TEST_CASE("the ids and checksums of format 2 stay as they are") {
  const Entry entry{.key = key_of(1),
                    .toolchain = digest_of("toolchain"),
                    .headers = digest_of("headers"),
                    .binary = digest_of("binary"),
                    .metadata = digest_of("details"),
                    .symbol = "symbol",
                    .name = "name",
                    .target = "sm_90a",
                    .binary_bytes = 6,
                    .created = 1798178801,
                    .kind = EntryKind::artifact,
                    .jit = "Triton",
                    .compile_seconds = 1.5};
  CHECK(row_id(entry) == -8812598926194383108);
  CHECK(checksum_of(entry).hex() == "e21135b79f119929e1f5b489161b1fa8");
}

TEST_CASE_FIXTURE(FormatFixture, "entries of all kinds are counted by JIT, and shipped") {
  Cache cache(config());
  put_range(cache, 0, 6);
  Record tuning = record_of(6);
  tuning.kind = EntryKind::tuning;
  Record history = record_of(7, 0);
  put(cache, tuning);
  put(cache, history);
  CHECK(cache.list(EntryKind::action).size() == 3);

  const StoreStats stats = cache.stats();
  CHECK(stats.entries == 6);
  REQUIRE(stats.jits.size() == 2);
  CHECK((stats.jits[0].name == "FlashInfer" && stats.jits[1].name == "Stoker"));
  CHECK(stats.jits[0].entries == 3);
  CHECK(stats.jits[0].binary_bytes == 15'000);
  CHECK(stats.jits[0].compile_seconds == 1.5);

  cache.export_bundle(root / "all.bundle", cache.list());
  Cache other(config({root / "other"}));
  other.import_bundle(root / "all.bundle");
  CHECK(count_served(other, 0, 6) == 6);
  CHECK((serves(other, tuning) && serves(other, history)));
}

}  // namespace
}  // namespace stoker::test
