#include <sqlite3.h>
#include <unistd.h>

#include <atomic>
#include <list>
#include <thread>

#include "cache/locks/write_lock.hpp"
#include "tests/cache/fixture.hpp"
#include "tests/support/forked.hpp"

namespace stoker::test {
namespace {

using namespace cache;
using namespace std::chrono_literals;

TEST_CASE_FIXTURE(CacheFixture, "processes that make and fill one store at once lose nothing") {
  constexpr int kProcesses = 6;
  constexpr int kEach = 15;
  const Signal start;
  std::list<Forked> writers;
  for (int process = 0; process < kProcesses; ++process) {
    writers.emplace_back([&] {
      Cache cache(config());
      start.await();
      for (int number = process * kEach; number < (process + 1) * kEach; ++number) {
        put_range(cache, number, number + 1, 40'000);
        CHECK(serves(cache, record_of(number, 40'000)));
      }
      CHECK(warnings.empty());
    });
  }
  for (int process = 0; process < kProcesses; ++process) start.send();
  for (Forked& writer : writers) CHECK(writer.passed());
  const VerifyReport report = Cache(config()).verify();
  CHECK(report.sound == kProcesses * kEach);
  CHECK(report.problems.empty());
}

TEST_CASE_FIXTURE(CacheFixture, "a writer that is stopped in mid-write holds up no hit") {
  fill(0, 3);
  const Signal writing;
  Forked writer([&] {
    WriteLock({directory}, 1h).hold([&] {
      sqlite3* handle = nullptr;
      sqlite3_open(store_file.c_str(), &handle);
      REQUIRE(sqlite3_exec(handle, "BEGIN EXCLUSIVE; DELETE FROM entries", nullptr, nullptr,
                           nullptr) == SQLITE_OK);
      writing.send();
      ::pause();
    });
  });
  writing.await();
  writer.stop();

  Config settings = config();
  settings.write_patience = 1h;  // Any wait would outlast the test.
  {
    Cache cache(settings);
    CHECK(count_served(cache, 0, 3) == 3);
    cache.touch(cache.find(key_of(0)).entries.at(0));
    cache.remember(key_of(0), "aux");
    CHECK(cache.recall(key_of(0)) == "aux");
    CHECK(cache.claims().try_claim(key_of(0)));
  }
  CHECK(warnings.empty());

  SUBCASE("nor one in a process whose other thread waits to write") {
    Cache cache(settings);
    std::jthread waiting([&] { CHECK(put(cache, record_of(3))); });
    for (int round = 0; round < 50; ++round) CHECK(count_served(cache, 0, 4) == 3);
    CHECK(Forked([] {}).passed());
    writer.kill();
  }
  SUBCASE("and other writers give up") {
    settings.write_patience = 20ms;
    Cache cache(settings);
    cache.remember(key_of(0), "aux");
    CHECK_FALSE(put(cache, record_of(3)));
    CHECK_FALSE(put(cache, record_of(4)));
    expect_warning("may be stopped");
    CHECK_CONTAINS(error_of<StoreError>([&] { cache.clear(); }), "store.lock");

    writer.kill();
    CHECK(put(cache, record_of(3)));
    CHECK(count_served(cache, 0, 5) == 4);
    CHECK(Cache(config()).recall(key_of(0)) == "aux");
  }
}

TEST_CASE_FIXTURE(CacheFixture, "a killed writer's acknowledged entries are all there") {
  for (int round = 0; round < 5; ++round) {
    const Signal acknowledged;
    const int first = 1000 * round;
    Forked writer([&] {
      Cache cache(config());
      for (int number = first; number < first + 1000; ++number) {
        put_range(cache, number, number + 1, 100'000);
        acknowledged.send();
      }
    });
    const int count = 1 + 3 * round;
    for (int seen = 0; seen < count; ++seen) acknowledged.await();
    writer.kill();
    Cache cache(config());
    CHECK(count_served(cache, first, first + count, 100'000) == count);
  }
  CHECK(Cache(config()).verify().problems.empty());
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(CacheFixture, "a fork at any moment leaves parent and child working" *
                                    doctest::skip(!kCanForkBusyThreads)) {
  Cache cache(config());
  put_range(cache, 0, 1);
  std::atomic<int> next = 1;
  const auto use = [&](int number) {
    Claims claims = cache.claims();
    CHECK(claims.try_claim(key_of(number)));
    CHECK(put(cache, record_of(number)));
    cache.remember(key_of(number), "aux");
    CHECK(serves(cache, record_of(number)));
    CHECK(serves(cache, record_of(0)));
  };
  constexpr int kForks = 10;
  {
    const auto work = [&](const std::stop_token& stop) {
      while (!stop.stop_requested() && next < 300) use(next++);
    };
    const std::jthread first(work);
    const std::jthread second(work);
    for (int round = 0; round < kForks; ++round) {
      CHECK(Forked([&] { use(1000 + round); }).passed());
    }
  }
  CHECK(count_served(cache, 1000, 1000 + kForks) == kForks);
  CHECK(cache.verify().sound == next + kForks);
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(CacheFixture, "no database is open in a forked child") {
  Cache cache(config({directory, make_bundle("a.bundle", 1, 2)}));
  put_range(cache, 0, 1);
  CHECK(count_served(cache, 0, 2) == 2);
  const auto count_open = [&] {
    int count = 0;
    for (const auto& item : fs::directory_iterator("/proc/self/fd")) {
      std::error_code closed;
      count +=
          fs::read_symlink(item, closed).native().starts_with(fs::canonical(root.path()).native());
    }
    return count;
  };
  CHECK(count_open() > 0);
  CHECK(Forked([&] { CHECK(count_open() == 0); }).passed());
}

TEST_CASE_FIXTURE(CacheFixture, "a warning may call back into the cache, and may throw") {
  write_file(store_file, "ruined");
  Config settings = config();
  std::optional<Cache> cache;
  int heard = 0;
  settings.warn = [&](const std::string&) {
    heard += put(*cache, record_of(0));
    throw Error("the log is closed");
  };
  cache.emplace(settings);
  CHECK(cache->find(key_of(0)).entries.empty());
  CHECK(heard == 1);
  CHECK(serves(*cache, record_of(0)));
}

}  // namespace
}  // namespace stoker::test
