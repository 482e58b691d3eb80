#include <sys/mount.h>
#include <sys/stat.h>

#include "tests/cache/damage.hpp"
#include "tests/runtime/api/store/fixture.hpp"
#include "tests/support/forked.hpp"

namespace stoker::test {
namespace {

TEST_CASE_FIXTURE(StoreFixture, "damage is never loaded, and costs a compile and one warning") {
  REQUIRE(run({1, 2}) == 2);
  const std::string sound = read_file(store_file);
  // The ways take turns on one store, since filling it takes compiles.
  const auto heals = [&](const char* way, int compiles, const auto& harm) {
    INFO(std::string(way));
    fs::remove_all(directory);
    write_file(store_file, sound);
    harm();
    CHECK(run({1, 2}) == compiles);
    expect_one_warning("damaged");
    CHECK(run({1, 2}) == 0);
    CHECK(runtime().store().verify().problems.empty());
    CHECK(warnings.empty());
  };
  const auto blob = [](const char* column, int number) {
    return std::string("(SELECT ") + column + " FROM entries WHERE name LIKE '%<" +
           std::to_string(number) + ">%')";
  };
  const auto garble = [&](const std::string& digest) {
    run_sql(store_file,
            "UPDATE blobs SET data = CAST(substr(data, 1, 99) || "
            "iif(substr(data, 100, 1) = x'41', 'B', 'A') || substr(data, 101) AS BLOB) "
            "WHERE digest = " +
                digest);
  };

  heals("a changed byte in a binary", 1, [&] { garble(blob("binary", 1)); });
  heals("a changed byte in the header list", 1, [&] { garble(blob("headers", 1)); });
  heals("a blob under the wrong key", 1, [&] {
    run_sql(store_file,
            "UPDATE blobs SET (size, data) = (SELECT size, data FROM blobs WHERE digest = " +
                blob("binary", 2) + ") WHERE digest = " + blob("binary", 1));
  });
  heals("an entry with another's binary", 1, [&] {
    run_sql(store_file, "UPDATE entries SET (binary, symbol) = " + blob("binary, symbol", 2));
  });
  heals("garbled memos", 0, [&] { run_sql(store_file, "UPDATE memos SET size = size + 1"); });
  heals("truncated", 2, [&] { fs::resize_file(store_file, 6000); });
  heals("overwritten", 2, [&] { write_file(store_file, std::string(sound.size(), 'x')); });
}

TEST_CASE_FIXTURE(StoreFixture, "a compiler that succeeds with empty output stores nothing") {
  write_file(root / "c++",
             "#!/bin/sh\n"
             "case \"$*\" in *kernel.so*) [ -e \"$0.broken\" ] && : > kernel.so && exit 0 ;; esac\n"
             "exec c++ \"$@\"\n");
  fs::permissions(root / "c++", fs::perms::owner_all);
  settings["HOST_COMPILER"] = root / "c++";
  write_file(root / "c++.broken", "");
  CHECK_THROWS_AS(run({1}), CompileError);
  CHECK(runtime().store().list().empty());
  fs::remove(root / "c++.broken");
  CHECK(run({1}) == 1);
}

TEST_CASE_FIXTURE(StoreFixture, "a database that is not this version's is left untouched") {
  fs::create_directory(directory);
  run_sql(store_file, "PRAGMA journal_mode = WAL; CREATE TABLE notes(text)");
  std::string words = "another program's";
  SUBCASE("another program's") {}
  SUBCASE("a newer format") {
    run_sql(store_file, "PRAGMA application_id = 0x53544b52; PRAGMA user_version = 2");
    words = "newer format";
  }
  const std::string before = read_file(store_file);
  CHECK(run({1}) == 1);
  expect_one_warning(words);
  CHECK(run({1}) == 0);
  runtime().store().clear();
  CHECK((read_file(store_file) == before));
}

TEST_CASE_FIXTURE(StoreFixture, "the caller gets its kernel without a usable cache directory") {
  std::string words;
  SUBCASE("uncreatable") {
    write_file(root / "file", "");
    settings["CACHE_DIR"] = root / "file" / "cache";
    words = "Not a directory";
  }
  SUBCASE("no HOME") {
    settings.erase("CACHE_DIR");
    words = "HOME";
  }
  CHECK(run({1, 2}) == 2);
  expect_one_warning(words);
  CHECK(run({1, 2}) == 0);
}

TEST_CASE_FIXTURE(StoreFixture, "a default directory that others can write to is not trusted") {
  settings.erase("CACHE_DIR");
  environment["HOME"] = root / "home";
  const fs::path default_directory = root / "home/.cache/stoker";
  CHECK(run({1}) == 1);
  CHECK(fs::status(default_directory).permissions() == fs::perms::owner_all);
  CHECK(warnings.empty());

  fs::permissions(default_directory, fs::perms::all);
  CHECK(run({1}) == 1);
  expect_one_warning("not trusted");
}

TEST_CASE_FIXTURE(StoreFixture,
                  "a read-only directory serves what it has, and the rest is compiled") {
  run({1});
  for (const auto& item : fs::directory_iterator(directory)) ::chmod(item.path().c_str(), 0444);
  ::chmod(directory.c_str(), 0555);
  ::chmod(root.path().c_str(), 0755);
  fs::remove_all(root / "tmp");
  fs::create_directory(root / "tmp");
  ::chmod((root / "tmp").c_str(), 01777);
  run_unprivileged([&] {
    CHECK(run({1}) == 0);
    CHECK(warnings.empty());
    CHECK(run({1, 2}) == 1);
    expect_one_warning("Permission denied");
  });
  ::chmod(directory.c_str(), 0755);
}

TEST_CASE_FIXTURE(StoreFixture, "a full disk serves what it has, and the rest is compiled") {
  run_with_tmpfs(directory, 1 << 20, 0, [&] {
    run({1});
    fill_disk(directory / "ballast");
    CHECK(run({1, 2, 3}) == 2);
    expect_one_warning("not stored");

    fs::remove(directory / "ballast");
    CHECK(run({1, 2}) == 1);
    CHECK(run({1, 2}) == 0);
    CHECK(warnings.empty());
  });
}

TEST_CASE_FIXTURE(StoreFixture, "kernels load when the cache and TMPDIR are on a noexec mount") {
  const fs::path mount = root / "noexec";
  settings["CACHE_DIR"] = mount / "cache";
  environment["TMPDIR"] = mount;
  run_with_tmpfs(mount, 64 << 20, MS_NOEXEC, [&] {
    CHECK(run({1}) == 1);
    CHECK(run({1}) == 0);
    CHECK(warnings.empty());
  });
}

}  // namespace
}  // namespace stoker::test
