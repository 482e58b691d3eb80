// Directories and files that everyone can write to.

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "cache/bundle/shared_directory.hpp"
#include "tests/cache/fixture.hpp"

namespace stoker::test {
namespace {

using namespace cache;

struct OpenFixture : CacheFixture {
  static constexpr const char* kNeedsRoot = "only root can give a file away";

  [[nodiscard]] static bool give_away(const fs::path& path) {
    if (::lchown(path.c_str(), ::geteuid() + 4242, -1) != 0) return false;
    return fs::is_symlink(path) || !fs::is_directory(path) ||
           std::ranges::all_of(names_in(path), [&](auto& name) { return give_away(path / name); });
  }
  static void open_to_all(const fs::path& path) { fs::permissions(path, fs::perms::all); }
};

TEST_CASE_FIXTURE(OpenFixture, "an empty directory that is open to all works, as a pod's does") {
  fs::create_directory(directory);
  open_to_all(directory);
  const mode_t before = ::umask(0);
  fill(0, 2);
  make_bundle("cache/a.bundle", 2, 3);
  ::umask(before);
  Cache cache(config());
  CHECK(count_served(cache, 0, 3) == 3);
  CHECK(put(cache, record_of(3)));
  CHECK(cache.write_failure().empty());
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(OpenFixture,
                  "a store that anyone may have written is neither served nor written") {
  {
    Cache cache(config());
    put_range(cache, 0, 1);
    cache.remember(key_of(0), "a forged probe");
  }
  Config settings = config();
  SUBCASE("all can write the file") { open_to_all(store_file); }
  SUBCASE("all can write its log") { open_to_all(store_file.native() + "-wal"); }
  SUBCASE("a stranger's, in a directory that is open to all") {
    open_to_all(directory);
    if (!give_away(store_file)) SKIP(kNeedsRoot);
  }
  SUBCASE("in a directory that a stranger made first, as in /tmp") {
    open_to_all(root.path());
    if (!give_away(directory)) SKIP(kNeedsRoot);
  }
  SUBCASE("behind a link that a stranger made first") {
    if (!give_away(directory)) SKIP(kNeedsRoot);
    fs::create_directory(root / "open");
    open_to_all(root / "open");
    fs::create_symlink(directory, settings.locations[0] = root / "open/link");
    if (!give_away(root / "open/link")) SKIP(kNeedsRoot);
  }
  const std::string before = read_file(store_file);
  {
    Cache cache(settings);
    CHECK_FALSE(serves(cache, record_of(0)));
    CHECK_FALSE(cache.recall(key_of(0)));
    CHECK(cache.counts().refused == 1);
    CHECK_CONTAINS(warnings.at(0), "everyone can write to");
    expect_warning("ALLOW_UNSIGNED=1");
    CHECK(put(cache, record_of(1)));
    CHECK(serves(cache, record_of(1)));
    expect_warning("is not trusted");
    CHECK_CONTAINS(cache.write_failure(), "is not trusted");
  }
  CHECK((read_file(store_file) == before));

  settings.keys.allow_unsigned = true;
  Cache cache(settings);
  CHECK(serves(cache, record_of(0)));
  CHECK(put(cache, record_of(2)));
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(OpenFixture, "another user's store serves where not everyone could have put it") {
  fill(0, 1);
  if (!give_away(directory)) SKIP(kNeedsRoot);
  fs::permissions(directory, fs::perms::group_write, fs::perm_options::add);
  Cache cache(config({root / "." / "tmp" / ".." / "cache"}));
  CHECK(serves(cache, record_of(0)));
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(OpenFixture, "an exposed bundle serves only if it is signed") {
  const SecretKey key = SecretKey::generate();
  const fs::path bundle = directory / "a.bundle";
  Config signer = config({root / "maker"});
  signer.keys.signing = key;
  Cache maker(signer);
  put_range(maker, 0, 1);
  maker.export_bundle(bundle, maker.list());
  open_to_all(bundle);

  CHECK(Cache(config()).import_bundle(bundle).refused == 1);
  expect_warning("which is not in TRUSTED_KEYS");
  for (const Keys& keys : {Keys{.signing = key}, Keys{.trusted = {key.public_key()}}}) {
    Config settings = config({bundle});
    settings.keys = keys;
    Cache cache(settings);
    CHECK(serves(cache, record_of(0)));
  }
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(OpenFixture, "no repair or merge copies exposed entries into a trusted file") {
  Config settings = config();
  SUBCASE("a damaged store that appears later") {
    Cache other(config({root / "other"}));
    put_range(other, 0, 1);
    other.publish();
    Cache cache(settings);
    put_range(cache, 1, 2);
    const fs::path planted = directory / "store-v2.9.db";
    write_file(planted, read_file(root / "other/store-v2.1.db").replace(0, 4, "junk"));
    open_to_all(planted);
    cache.verify();
    REQUIRE(fs::exists(directory / "store-v2.10.db"));
  }
  SUBCASE("a published bundle") {
    const fs::path planted = make_bundle("cache/published-v2.0.bundle", 0, 1);
    open_to_all(planted);
    CHECK(SharedDirectory({directory}, {root / "tmp"}).merge({planted}) == 0);
    settings.mode = Mode::shared;
  }
  Cache cache(settings);
  CHECK_FALSE(serves(cache, record_of(0)));
}

}  // namespace
}  // namespace stoker::test
