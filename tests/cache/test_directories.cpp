#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/local/directory.hpp"
#include "tests/cache/fixture.hpp"
#include "tests/support/forked.hpp"

namespace stoker::test {
namespace {

using namespace cache;

struct DirectoryFixture : CacheFixture {
  Config with_default_directory() {
    Config result = config({});
    result.default_directory = directory;
    return result;
  }
  // Leaves records in the log, as a killed process does.
  void fill_log(int first, int end) {
    Forked writer([&] {
      Cache cache(config());
      put_range(cache, first, end);
      ::_exit(0);
    });
    REQUIRE(writer.passed());
  }
};

TEST_CASE_FIXTURE(DirectoryFixture, "the first writable directory takes the writes") {
  const fs::path bundle = make_bundle("first.bundle", 0, 1);
  write_file(root / "file", "");
  fill(1, 2);
  const std::string before = read_file(store_file);
  {
    Cache cache(config({bundle, root / "file" / "below", root / "second", directory}));
    CHECK(put(cache, record_of(2)));
    CHECK(count_served(cache, 0, 3) == 3);
    for (const Entry& entry : cache.list()) cache.touch(entry);
  }
  CHECK((read_file(store_file) == before));
  Cache second(config({root / "second"}));
  CHECK(second.list().size() == 1);
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(DirectoryFixture, "with no directory to write to, a private one is used") {
  Config settings = config();
  std::string words;
  SUBCASE("below a file") {
    write_file(root / "file", "");
    settings.locations = {root / "file" / "cache"};
    words = "Not a directory";
  }
  SUBCASE("a link to nowhere, which only trying shows to be unusable") {
    fs::create_symlink(root / "missing" / "cache", directory);
    words = directory;
  }
  SUBCASE("no HOME") {
    settings.locations.clear();
    words = "HOME is not set";
  }
  Cache cache(settings);
  CHECK_FALSE(serves(cache, record_of(0)));
  put_range(cache, 0, 2);
  CHECK(count_served(cache, 0, 2) == 2);
  expect_warning(words);

  Claims mine = cache.claims();
  CHECK(mine.try_claim(key_of(0)));
  Forked other([&] {
    Cache again(settings);
    CHECK_FALSE(again.claims().try_claim(key_of(0)));
    CHECK(count_served(again, 0, 2) == 2);
  });
  CHECK(other.passed());
  const fs::path temporary = root / "tmp" / names_in(root / "tmp").at(0);
  CHECK(fs::status(temporary).permissions() == fs::perms::owner_all);

  const fs::path bundle = make_bundle("a.bundle", 0, 1);
  CHECK_CONTAINS(error_of<StoreError>([&] { cache.import_bundle(bundle); }), words);
}

TEST_CASE_FIXTURE(DirectoryFixture,
                  "with no directory at all, claims and jobs still exclude threads") {
  write_file(root / "file", "");
  Config settings = config({root / "file" / "cache"});
  settings.temp_directory = root / "file";
  Cache cache(settings);
  CHECK_FALSE(put(cache, record_of(0)));
  CHECK_FALSE(put(cache, record_of(1)));
  expect_warning("not kept");
  cache.remember(key_of(0), "aux");
  CHECK(cache.recall(key_of(0)) == "aux");

  Claims first = cache.claims();
  Claims second = cache.claims();
  CHECK(first.try_claim(key_of(0)));
  CHECK_FALSE(second.try_claim(key_of(0)));
  first.fail(key_of(0), "no good");
  CHECK(second.failure(key_of(0)) == "no good");
  const auto job = cache.try_take_job(1);
  CHECK(job);
  CHECK_FALSE(cache.try_take_job(1));
}

TEST_CASE_FIXTURE(DirectoryFixture, "a store that cannot be written serves all the same") {
  fill(0, 2);
  fill_log(2, 3);
  int count = 3;
  SUBCASE("with its log") {}
  SUBCASE("with its log but not the log's index") { fs::remove(store_file.native() + "-shm"); }
  SUBCASE("alone") {
    fs::remove(store_file.native() + "-shm");
    fs::remove(store_file.native() + "-wal");
    count = 2;
  }
  const std::vector<std::string> names = names_in(directory);
  for (const std::string& name : names) ::chmod((directory / name).c_str(), 0444);
  ::chmod(directory.c_str(), 0555);
  ::chmod(root.path().c_str(), 0755);
  ::chmod((root / "tmp").c_str(), 01777);

  run_unprivileged([&] {
    Cache cache(config());
    CHECK(count_served(cache, 0, 3) == count);
    CHECK(cache.verify().sound == count);
    CHECK(cache.stats().layers.at(0).kind == "read-only store");
    cache.remember(key_of(0), "aux");
    CHECK(warnings.empty());
    CHECK(put(cache, record_of(3)));
    CHECK(serves(cache, record_of(3)));
    expect_warning("Permission denied");
  });
  CHECK(names_in(directory) == names);
  ::chmod(directory.c_str(), 0755);
}

TEST_CASE_FIXTURE(DirectoryFixture, "a store on a read-only mount serves") {
  run_with_tmpfs(directory, 4 << 20, 0, [&] {
    fill(0, 2);
    fill_log(2, 3);
    REQUIRE(::mount(nullptr, directory.c_str(), nullptr, MS_REMOUNT | MS_RDONLY, nullptr) == 0);
    Cache cache(config());
    CHECK(count_served(cache, 0, 3) == 3);
    CHECK(put(cache, record_of(3)));
    expect_warning("Read-only file system");
  });
}

TEST_CASE_FIXTURE(DirectoryFixture, "a full disk drops writes until there is room again") {
  int stored = 0;
  bool has_log_index = true;
  SUBCASE("before there is a store") {}
  SUBCASE("with a store") { stored = 3; }
  SUBCASE("with a store that has no room for its log's index") {
    stored = 3;
    has_log_index = false;
  }
  run_with_tmpfs(directory, 1 << 20, 0, [&] {
    fill(0, stored);
    if (!has_log_index) fs::remove(store_file.native() + "-shm");
    fill_disk(directory / "ballast");

    Cache cache(config());
    CHECK(count_served(cache, 0, stored) == stored);
    cache.remember(key_of(0), "aux");
    Claims claims = cache.claims();
    CHECK(claims.try_claim(key_of(5)));
    CHECK_FALSE(cache.claims().try_claim(key_of(5)));
    CHECK_FALSE(put(cache, record_of(5)));
    CHECK_FALSE(put(cache, record_of(6)));
    cache.publish();
    CHECK(count_served(cache, 0, stored) == stored);
    expect_warning("not stored");

    fs::remove(directory / "ballast");
    CHECK(put(cache, record_of(5)));
    CHECK(count_served(cache, 0, 7) == stored + 1);
    CHECK(cache.verify().problems.empty());
    CHECK(names_in(directory).size() == 4);
    CHECK(warnings.empty());
  });
}

TEST_CASE_FIXTURE(DirectoryFixture, "clear makes room on a full disk") {
  run_with_tmpfs(directory, 2 << 20, 0, [&] {
    fill(0, 10, 50'000);
    fill_disk(directory / "ballast");
    Cache cache(config());
    const RemovalReport report = cache.clear();
    CHECK(report.entries == 10);
    CHECK(report.bytes > 500'000);
    CHECK(put(cache, record_of(0)));
  });
}

TEST_CASE_FIXTURE(DirectoryFixture, "the default directory is made private") {
  const mode_t before = ::umask(0);
  Cache cache(with_default_directory());
  CHECK(put(cache, record_of(0)));
  ::umask(before);
  CHECK(fs::status(directory).permissions() == fs::perms::owner_all);
  CHECK((fs::status(store_file).permissions() & fs::perms::others_write) == fs::perms::none);
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(DirectoryFixture,
                  "a default directory that others control is neither read nor written") {
  fill(0, 1);
  std::string words = "other users can write";
  SUBCASE("all can write") { ::chmod(directory.c_str(), 01777); }
  SUBCASE("the group can write") { ::chmod(directory.c_str(), 0770); }
  SUBCASE("another user owns it") {
    if (::chown(directory.c_str(), ::geteuid() + 1, -1) != 0)
      SKIP("only root can give a directory away");
    words = "another user owns it";
  }
  {
    Cache cache(with_default_directory());
    CHECK_FALSE(serves(cache, record_of(0)));
    CHECK(put(cache, record_of(1)));
    expect_warning(words);
  }
  Cache named(config());  // In a directory that the user names, their own files serve.
  CHECK(serves(named, record_of(0)));
  CHECK_FALSE(serves(named, record_of(1)));
}

TEST_CASE_FIXTURE(DirectoryFixture,
                  "trust is checked again for a default directory that appears later") {
  Cache cache(with_default_directory());
  CHECK_FALSE(serves(cache, record_of(0)));
  SUBCASE("as a directory") { fill(0, 1); }
  SUBCASE("as a bundle") { make_bundle(directory.filename(), 0, 1); }
  ::chmod(directory.c_str(), 0777);
  cache.refresh();
  CHECK_FALSE(serves(cache, record_of(0)));
  expect_warning("not trusted");
}

TEST_CASE_FIXTURE(DirectoryFixture,
                  "a temporary store directory that others can write to is not used") {
  {
    Cache cache(config({}));
    put(cache, record_of(0));
  }
  ::chmod((root / "tmp" / names_in(root / "tmp").at(0)).c_str(), 0777);
  Cache cache(config({}));
  CHECK_FALSE(serves(cache, record_of(0)));
  CHECK_FALSE(put(cache, record_of(1)));
}

TEST_CASE_FIXTURE(DirectoryFixture, "only listed file systems count as local") {
  CHECK_FALSE(Directory{"/proc/self"}.is_local());
  run_with_tmpfs(directory, 1 << 20, 0, [&] {
    CHECK(Directory{directory / "not" / "there"}.is_local());
    Config settings = config();
    settings.mode = Mode::automatic;
    Cache cache(settings);
    put(cache, record_of(0));
    CHECK(fs::exists(store_file));
  });
}

}  // namespace
}  // namespace stoker::test
