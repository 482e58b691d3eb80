#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/cache/damage.hpp"
#include "tests/cache/fixture.hpp"
#include "tests/support/forked.hpp"

namespace stoker::test {
namespace {

using namespace cache;
using Names = std::vector<std::string>;

TEST_CASE_FIXTURE(CacheFixture, "a bundle is one file that serves as a layer and never changes") {
  const fs::path bundle = make_bundle("ship/kernels.bundle", 0, 5);
  const std::string before = read_file(bundle);
  fs::path location = bundle;
  SUBCASE("named itself") {}
  SUBCASE("in a directory") { location = root / "ship"; }
  {
    Cache cache(config({directory, location}));
    put_range(cache, 4, 6);
    CHECK(count_served(cache, 0, 6) == 6);
    CHECK(cache.find(key_of(4)).entries.size() == 1);
    const StoreStats stats = cache.stats();
    CHECK(stats.entries == 6);
    CHECK(stats.binary_bytes == 6 * 5000);
    REQUIRE(stats.layers.size() == 2);
    CHECK(stats.layers[0].entries == 2);
    CHECK(stats.layers[1].entries == 5);
    CHECK(stats.layers[1].bytes == before.size());
    cache.clear();
    CHECK(count_served(cache, 0, 6) == 5);
  }
  CHECK(names_in(root / "ship") == Names{"kernels.bundle"});
  CHECK((read_file(bundle) == before));
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(CacheFixture, "a bundle alone serves without a warning") {
  Cache cache(config({make_bundle("any name", 0, 2)}));
  cache.remember(key_of(0), "aux");
  CHECK(count_served(cache, 0, 2) == 2);
  CHECK(cache.stats().layers.at(0).kind == "bundle");
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(CacheFixture, "a replaced bundle shows after a refresh") {
  Cache cache(config({make_bundle("a.bundle", 0, 1)}));
  CHECK(serves(cache, record_of(0)));
  make_bundle("a.bundle", 1, 2);
  CHECK(serves(cache, record_of(0)));
  cache.refresh();
  CHECK_FALSE(serves(cache, record_of(0)));
  CHECK(serves(cache, record_of(1)));
}

TEST_CASE_FIXTURE(CacheFixture, "an export holds the chosen sound entries and nothing else") {
  fill(0, 4);
  flip_within(store_file, piece_of(record_of(1)));
  Cache cache(config({directory, make_bundle("lower.bundle", 4, 5)}));
  cache.remember(key_of(0), noise(99, 100));
  std::vector<Entry> chosen;
  for (const int number : {0, 1, 4}) chosen.push_back(cache.find(key_of(number)).entries.at(0));

  const TransferReport report = cache.export_bundle(root / "out.bundle", chosen);
  CHECK(report.entries == 2);
  CHECK(report.damaged == 1);
  const std::string bytes = read_file(root / "out.bundle");
  CHECK(report.bytes == bytes.size());
  CHECK(bytes.find(noise(99, 100)) == std::string::npos);
  CHECK(bytes.find(piece_of(record_of(2))) == std::string::npos);
  Cache shipped(config({root / "out.bundle"}));
  CHECK(count_served(shipped, 0, 5) == 2);
  CHECK(shipped.verify().problems.empty());
}

TEST_CASE_FIXTURE(CacheFixture, "an export replaces nothing but a bundle") {
  fill(0, 1);
  fs::path file = root / "notes";
  SUBCASE("text") { write_file(file, "my notes"); }
  SUBCASE("another program's database") { run_sql(file, "CREATE TABLE notes(text)"); }
  SUBCASE("the store") { file = store_file; }
  const std::string before = read_file(file);
  CHECK_CONTAINS(error_of<StoreError>([&] { Cache(config()).export_bundle(file, {}); }),
                 "replaces only a bundle");
  CHECK((read_file(file) == before));
}

TEST_CASE_FIXTURE(CacheFixture, "an import adds what is new and sound") {
  const fs::path bundle = make_bundle("a.bundle", 0, 5);
  flip_within(bundle, piece_of(record_of(4)));
  fill(0, 2);
  {
    Cache cache(config());
    const TransferReport report = cache.import_bundle(bundle);
    CHECK(report.entries == 2);
    CHECK(report.already_there == 2);
    CHECK(report.damaged == 1);
    CHECK(report.bytes == fs::file_size(bundle));
    CHECK(cache.import_bundle(bundle).already_there == 4);
  }
  fs::remove(bundle);
  Cache cache(config());
  CHECK(count_served(cache, 0, 5) == 4);
  CHECK(cache.verify().problems.empty());
}

TEST_CASE_FIXTURE(CacheFixture, "an import beyond the size limit is refused at once") {
  const fs::path bundle = make_bundle("a.bundle", 0, 20);
  Config settings = config();
  settings.max_bytes = 100'000;
  CHECK_CONTAINS(error_of<StoreError>([&] { Cache(settings).import_bundle(bundle); }),
                 "over CACHE_MAX_SIZE (100000)");
  CHECK_FALSE(fs::exists(directory));
}

TEST_CASE_FIXTURE(CacheFixture,
                  "a file that is no usable bundle is refused or skipped, unchanged") {
  const fs::path file = make_bundle("a.bundle", 0, 5);
  std::string words;
  SUBCASE("missing") {
    fs::remove(file);
    words = "No such file";
  }
  SUBCASE("a pipe") {
    fs::remove(file);
    REQUIRE(::mkfifo(file.c_str(), 0600) == 0);
    words = "not a regular file";
  }
  SUBCASE("text") {
    write_file(file, "version https://git-lfs.github.com/spec/v1\n");
    words = "not a Stoker store or bundle";
  }
  SUBCASE("cut short") {
    fs::resize_file(file, 20'000);
    words = "damaged";
  }
  SUBCASE("newer") {
    run_sql(file, "PRAGMA user_version = 9");
    words = "newer format (9;";
  }
  SUBCASE("with an endless view for a table") {
    run_sql(file,
            "ALTER TABLE entries RENAME TO real; CREATE VIEW entries AS WITH RECURSIVE r(n) AS "
            "(SELECT 1 UNION ALL SELECT n FROM r) SELECT real.* FROM real, r WHERE n = 2");
    words = "damaged";
  }
  const auto contents = [&] { return fs::is_regular_file(file) ? read_file(file) : ""; };
  const std::string before = contents();

  const std::string error = error_of<StoreError>([&] { Cache(config()).import_bundle(file); });
  CHECK_CONTAINS(error, words);
  CHECK_CONTAINS(error, file.string());
  CHECK_FALSE(fs::exists(directory));

  Cache cache(config({file, directory}));
  CHECK(count_served(cache, 0, 5) == 0);
  put_range(cache, 0, 5);
  cache.refresh();
  CHECK(count_served(cache, 0, 5) == 5);
  expect_warning(words);
  CHECK(cache.verify().problems.size() == 1);
  CHECK((contents() == before));
}

TEST_CASE_FIXTURE(CacheFixture, "a damaged entry in a bundle does not hide its replacement") {
  const fs::path bundle = make_bundle("a.bundle", 0, 3);
  flip_within(bundle, piece_of(record_of(1)));
  Cache cache(config({bundle, directory}));
  CHECK(count_served(cache, 0, 3) == 2);
  put(cache, record_of(1));
  CHECK(count_served(cache, 0, 3) == 3);
  expect_warning("a.bundle holds damaged data");
  const VerifyReport report = cache.verify();
  REQUIRE(report.problems.size() == 1);
  CHECK_CONTAINS(report.problems[0], "read-only");
}

TEST_CASE_FIXTURE(CacheFixture, "a blob that unpacks beyond the limit is refused unread") {
  // A sound frame of 513 MiB: its header, then blocks that repeat one byte 128 Ki times.
  std::string frame = "28b52ffda000001020";
  for (int block = 1; block < 513 * 8; ++block) frame += "02001078";
  frame += "03001078";
  const fs::path bundle = make_bundle("a.bundle", 0, 2);
  run_sql(bundle, "UPDATE blobs SET size = 513 << 20, data = X'" + frame +
                      "' WHERE digest = (SELECT binary FROM entries WHERE name = 'kernel_1')");
  Forked reader([&] {
    const auto peak_kib = [] {
      rusage usage{};
      ::getrusage(RUSAGE_SELF, &usage);
      return usage.ru_maxrss;
    };
    const long before = peak_kib();
    Cache cache(config({directory, bundle}));
    CHECK(count_served(cache, 0, 2) == 1);
    CHECK(cache.import_bundle(bundle).damaged == 1);
    CHECK(cache.verify().problems.size() == 1);
    CHECK(peak_kib() - before < 128 << 10);
  });
  CHECK(reader.passed());
}

}  // namespace
}  // namespace stoker::test
