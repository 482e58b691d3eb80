#include <unistd.h>

#include <cerrno>
#include <list>

#include "cache/bundle/shared_directory.hpp"
#include "tests/cache/damage.hpp"
#include "tests/cache/faults.hpp"
#include "tests/cache/fixture.hpp"
#include "tests/support/forked.hpp"

namespace stoker::test {
namespace {

using namespace cache;

constexpr int kMaxBundles = SharedDirectory::kMaxBundles;

struct SharedFixture : CacheFixture {
  // Machines differ in their temporary directory.
  Config machine(const std::string& name) {
    Config result = config();
    result.mode = Mode::shared;
    result.temp_directory = root / name;
    return result;
  }
  // One bundle for each record.
  void publish_each(int first, int end, const std::string& name = "publisher") {
    Cache cache(machine(name));
    for (int number = first; number < end; ++number) {
      put_range(cache, number, number + 1);
      cache.publish();
    }
  }
  int count_on_a_new_machine(int end) {
    Cache cache(machine("new"));
    return count_served(cache, 0, end);
  }
  fs::path only_bundle() const {
    REQUIRE(names_in(directory).size() == 1);
    return directory / names_in(directory)[0];
  }
  static void age(const fs::path& file) {
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(2));
  }
};

TEST_CASE_FIXTURE(SharedFixture, "machines meet through bundles, and keep their stores private") {
  Cache first(machine("first"));
  Cache second(machine("second"));
  Claims claims = first.claims();
  claims.try_claim(key_of(0));
  first.remember(key_of(0), "aux");
  put_range(first, 0, 3);
  CHECK(names_in(directory).empty());
  CHECK(count_served(second, 0, 3) == 0);

  first.publish();
  first.publish();
  CHECK(only_bundle().extension() == ".bundle");
  second.refresh();
  CHECK(count_served(second, 0, 3) == 3);
  CHECK_FALSE(second.recall(key_of(0)));
  CHECK(second.stats().layers.at(1).kind == "shared directory");
  CHECK(first.stats().entries == 3);

  // Using what is published already publishes nothing.
  for (Cache* cache : {&first, &second}) {
    cache->touch(cache->find(key_of(0)).entries.at(0));
    cache->publish();
  }
  CHECK(names_in(directory).size() == 1);
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(SharedFixture, "what a killed process did not publish, its next user does") {
  Forked killed([&] {
    Cache cache(machine("first"));
    put_range(cache, 0, 1);
    ::_exit(0);
  });
  REQUIRE(killed.passed());
  CHECK(count_on_a_new_machine(1) == 0);
  {
    Cache cache(machine("first"));
    cache.touch(cache.find(key_of(0)).entries.at(0));
  }
  CHECK(count_on_a_new_machine(1) == 1);
}

TEST_CASE_FIXTURE(SharedFixture,
                  "a store left in a shared directory is read without being touched") {
  fill(0, 2);
  fs::remove(store_file.native() + "-shm");
  const std::vector<std::string> before = names_in(directory);
  CHECK(count_on_a_new_machine(2) == 2);
  CHECK(names_in(directory) == before);
}

TEST_CASE_FIXTURE(SharedFixture, "small bundles are merged, and the user's own are left alone") {
  const fs::path own = make_bundle("cache/mine.bundle", 100, 101);
  Cache reader(machine("reader"));
  for (int number = 0; number < 3 * kMaxBundles; ++number) {
    publish_each(number, number + 1);
    CHECK(names_in(directory).size() <= kMaxBundles + 1);
    reader.refresh();
    CHECK(serves(reader, record_of(number / 2)));
  }
  CHECK(count_on_a_new_machine(3 * kMaxBundles) == 3 * kMaxBundles);
  CHECK(Cache(machine("publisher")).clear().entries == 3 * kMaxBundles);
  CHECK(only_bundle() == own);
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(SharedFixture, "machines that publish and merge at once lose nothing") {
  std::list<Forked> machines;
  for (int index = 0; index < 4; ++index) {
    machines.emplace_back([&] {
      publish_each(12 * index, 12 * index + 12, std::to_string(index));
      CHECK_MESSAGE(warnings.empty(), warnings.at(0));
    });
  }
  for (Forked& each : machines) CHECK(each.passed());
  CHECK(count_on_a_new_machine(48) == 48);
  Cache(machine("new")).collect_garbage(1 << 30);
  CHECK(names_in(directory).size() <= kMaxBundles);
}

TEST_CASE_FIXTURE(SharedFixture, "the shared directory stays within the size limit") {
  publish_each(0, 1);
  age(only_bundle());
  Config settings = machine("publisher");
  settings.max_bytes = 3 * fs::file_size(only_bundle());
  for (int number = 1; number < 4; ++number) {
    Cache cache(settings);
    put_range(cache, number, number + 1);
  }
  CHECK(count_on_a_new_machine(1) == 0);
  CHECK(count_on_a_new_machine(4) == 3);
}

TEST_CASE_FIXTURE(SharedFixture, "a stale handle costs no hit") {
  publish_each(0, 1);
  Faults faults(directory);
  Cache cache(machine("reader"));
  Faults::Fault* fault = &faults.read;
  SUBCASE("at the listing") { fault = &faults.list; }
  SUBCASE("at the opening") { fault = &faults.open; }
  SUBCASE("at the first read") {}
  SUBCASE("between finding and reading") { cache.find(key_of(0)); }
  *fault = {ESTALE, 1};
  CHECK(serves(cache, record_of(0)));
  CHECK(fault->count == 0);
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(SharedFixture,
                  "an outage is a failure and one warning, and is not taken for damage") {
  publish_each(0, 2);
  Cache cache(machine("reader"));
  {
    Faults faults(directory);
    SUBCASE("of listings") { faults.list = {ESTALE, Faults::kAlways}; }
    SUBCASE("of reads") { faults.read = {ESTALE, Faults::kAlways}; }
    CHECK(count_served(cache, 0, 2) == 0);
    CHECK_CONTAINS(cache.find(key_of(0)).failure, directory.string());
    CHECK(put(cache, record_of(2)));
    CHECK(serves(cache, record_of(2)));
    expect_warning(directory.string());
  }
  cache.refresh();
  CHECK(count_served(cache, 0, 3) == 3);
  CHECK(cache.find(key_of(9)).failure.empty());
}

TEST_CASE_FIXTURE(SharedFixture, "a bundle that is merged away under a reader costs no hit") {
  publish_each(0, 1);
  const fs::path bundle = only_bundle();
  Faults faults(directory);
  faults.before_open = [&] { SharedDirectory({directory}, {root / "workshop"}).merge({bundle}); };
  CHECK(count_on_a_new_machine(1) == 1);
  CHECK(only_bundle() != bundle);
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(SharedFixture, "a bundle that appears late is found by a later refresh") {
  publish_each(0, 1);
  const fs::path bundle = only_bundle();
  const std::string bytes = read_file(bundle);
  Cache cache(machine("reader"));
  {
    Faults faults(directory);
    SUBCASE("in listings") { faults.hidden_name = bundle.filename(); }
    SUBCASE("under its name") { faults.open = {ENOENT, Faults::kAlways}; }
    SUBCASE("with its data") { fs::resize_file(bundle, 8192); }
    CHECK_FALSE(serves(cache, record_of(0)));
    publish_each(1, 2 * kMaxBundles);  // Merges must not take it for rubbish.
  }
  REQUIRE(fs::exists(bundle));
  write_file(bundle, bytes);
  cache.refresh();
  CHECK(serves(cache, record_of(0)));
}

TEST_CASE_FIXTURE(SharedFixture, "a rename that is busy or unanswered publishes once") {
  Cache cache(machine("publisher"));
  put_range(cache, 0, 1);
  Faults faults(directory);
  SUBCASE("busy for a moment") { faults.rename = {EBUSY, 2}; }
  SUBCASE("unanswered") { faults.rename_reply_lost = true; }
  SUBCASE("busy until the next call") {
    faults.rename = {EBUSY, Faults::kAlways};
    cache.publish();
    expect_warning("busy");
    CHECK_CONTAINS(cache.write_failure(), "busy");
    CHECK(names_in(directory).empty());
    CHECK(serves(cache, record_of(0)));
    faults.rename = {};
  }
  cache.publish();
  cache.publish();
  CHECK(cache.write_failure().empty());
  CHECK(names_in(directory).size() == 1);
  CHECK(count_on_a_new_machine(1) == 1);
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(SharedFixture,
                  "a merge that meets trouble loses nothing, and a later one ends it") {
  publish_each(0, kMaxBundles);
  for (const std::string& name : names_in(directory)) age(directory / name);
  {
    Faults faults(directory);
    SUBCASE("busy originals") { faults.unlink = {EBUSY, Faults::kAlways}; }
    SUBCASE("stale originals") { faults.read = {ESTALE, Faults::kAlways}; }
    SUBCASE("originals that cannot be read for now") { faults.read = {EIO, Faults::kAlways}; }
    publish_each(kMaxBundles, kMaxBundles + 1);
    CHECK(names_in(directory).size() > kMaxBundles);
  }
  publish_each(kMaxBundles + 1, kMaxBundles + 2);
  CHECK(names_in(directory).size() == kMaxBundles / 2);
  CHECK(count_on_a_new_machine(kMaxBundles + 2) == kMaxBundles + 2);
}

TEST_CASE_FIXTURE(SharedFixture, "verify replaces a damaged bundle, and gc removes dead drafts") {
  {
    Cache cache(machine("publisher"));
    put_range(cache, 0, 3);
  }
  flip_within(only_bundle(), piece_of(record_of(1)));
  age(only_bundle());
  write_file(directory / ".stoker-dead.tmp", "half");
  age(directory / ".stoker-dead.tmp");
  write_file(directory / ".stoker-live.tmp", "half");

  Cache cache(machine("new"));
  CHECK_CONTAINS(cache.verify().problems.at(0), "took its place");
  CHECK(cache.verify().problems.empty());
  CHECK(count_served(cache, 0, 3) == 2);
  cache.collect_garbage(1 << 30);
  CHECK_FALSE(fs::exists(directory / ".stoker-dead.tmp"));
  CHECK(fs::exists(directory / ".stoker-live.tmp"));
}

TEST_CASE_FIXTURE(SharedFixture, "an import is published") {
  Cache(machine("first")).import_bundle(make_bundle("a.bundle", 0, 3));
  CHECK(count_on_a_new_machine(3) == 3);
}

}  // namespace
}  // namespace stoker::test
