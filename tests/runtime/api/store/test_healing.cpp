#include <sys/mount.h>

#include "tests/cache/damage.hpp"
#include "tests/runtime/api/store/fixture.hpp"
#include "tests/support/forked.hpp"

namespace stoker::test {
namespace {

TEST_CASE_FIXTURE(StoreFixture, "damage is never loaded, and costs a compile and one warning") {
  REQUIRE(run({1, 2}) == 2);
  const std::string sound = read_file(store_file);
  // The ways take turns on one store, since filling it takes compiles.
  const auto heals = [&](const char* way, int compiles, const auto& harm, bool is_all_read = true) {
    INFO(std::string(way));
    fs::remove_all(directory);
    write_file(store_file, sound);
    harm();
    CHECK(run({1, 2}) == compiles);
    expect_one_warning("damaged");
    CHECK(run({1, 2}) == 0);
    if (!is_all_read) runtime().store().verify();  // Only this finds damage that no lookup meets.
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
  heals(
      "a garbled auxiliary cache", 0,
      [&] { run_sql(store_file, "UPDATE aux SET size = size + 1"); }, false);
  heals("truncated", 2, [&] { fs::resize_file(store_file, 6000); });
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
