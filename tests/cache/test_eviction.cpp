#include "tests/cache/damage.hpp"
#include "tests/cache/fixture.hpp"
#include "tests/support/wait.hpp"

namespace stoker::test {
namespace {

using namespace cache;

constexpr std::size_t kSize = 50'000;
constexpr std::uint64_t kLimit = 600'000;

struct EvictionFixture : CacheFixture {
  Config limited() {
    Config result = config();
    result.max_bytes = kLimit;
    return result;
  }
  std::uint64_t bytes_on_disk() const {
    return fs::file_size(store_file) + fs::file_size(store_file.native() + "-wal");
  }
};

TEST_CASE_FIXTURE(EvictionFixture, "the store stays within its limit after every put") {
  Cache cache(limited());
  for (int number = 0; number < 40; ++number) {
    put_range(cache, number, number + 1, kSize);
    CHECK(serves(cache, record_of(number, kSize)));
    CHECK(bytes_on_disk() <= kLimit);
  }
  CHECK(count_served(cache, 0, 28, kSize) == 0);
  CHECK(count_served(cache, 33, 40, kSize) == 7);
  CHECK(cache.stats().bytes == bytes_on_disk());
  CHECK(cache.verify().problems.empty());
  CHECK(warnings.empty());
}

TEST_CASE_FIXTURE(EvictionFixture, "the least recently used go first") {
  fill(0, 8, kSize);
  Cache cache(limited());
  SUBCASE("used in this process") { cache.touch(cache.find(key_of(0)).entries.at(0)); }
  SUBCASE("used in an earlier one") {
    Cache earlier(limited());
    earlier.touch(earlier.find(key_of(0)).entries.at(0));
  }
  put_range(cache, 8, 13, kSize);
  CHECK(serves(cache, record_of(0, kSize)));
  CHECK_FALSE(serves(cache, record_of(1, kSize)));
}

TEST_CASE_FIXTURE(EvictionFixture, "a tuning record outlasts kernels that were used later") {
  Cache cache(limited());
  Record tuning = record_of(99, 100);
  tuning.kind = EntryKind::tuning;
  put(cache, tuning);
  put_range(cache, 0, 15, kSize);
  CHECK_FALSE(serves(cache, record_of(0, kSize)));
  CHECK(serves(cache, tuning));
}

TEST_CASE_FIXTURE(EvictionFixture, "a process that never ends still records uses of old entries") {
  fill(0, 1);
  run_sql(store_file, "UPDATE entries SET used = 0");
  Cache server(config());
  const Entry entry = server.find(key_of(0)).entries.at(0);
  wait_until("the use is in the store", [&] {
    server.touch(entry);
    return Cache(config()).find(key_of(0)).entries.at(0).used >= entry.created;
  });
}

TEST_CASE_FIXTURE(EvictionFixture, "runs that only hit leave a small store with a small log") {
  fill(0, 100, 100);
  const std::uint64_t filled = bytes_on_disk();
  for (int run = 0; run < 12; ++run) {
    {
      Cache cache(config());
      for (const Entry& entry : cache.list()) cache.touch(entry);
    }
    CHECK(bytes_on_disk() <= filled + (128 << 10));
  }
}

TEST_CASE_FIXTURE(EvictionFixture, "what was just put stays, even beyond the limit") {
  Cache cache(limited());
  put_range(cache, 0, 3, kSize);
  const std::vector<Record> batch{record_of(3, kLimit), record_of(4, kLimit)};
  CHECK(cache.put(batch));
  cache.remember(key_of(0), "aux");
  CHECK(count_served(cache, 3, 5, kLimit) == 2);
  CHECK(cache.list().size() == 2);

  put_range(cache, 5, 6, kSize);
  CHECK(bytes_on_disk() <= kLimit);
}

TEST_CASE_FIXTURE(EvictionFixture, "auxiliary values are evicted too") {
  Cache cache(limited());
  put_range(cache, 0, 1, kSize);
  for (int number = 0; number < 30; ++number) cache.remember(key_of(number), noise(number, kSize));
  CHECK(bytes_on_disk() <= kLimit);
  CHECK_FALSE(cache.recall(key_of(0)));
  CHECK(cache.recall(key_of(29)));
  CHECK(serves(cache, record_of(0, kSize)));

  put_range(cache, 1, 15, kSize);
  CHECK_FALSE(cache.recall(key_of(28)));
}

TEST_CASE_FIXTURE(EvictionFixture, "gc and clear give the space back and say how much") {
  fill(0, 30, kSize);
  Cache cache(config());
  CHECK(cache.collect_garbage(1 << 30).entries == 0);

  const std::uint64_t before = bytes_on_disk();
  const RemovalReport collected = cache.collect_garbage(kLimit);
  CHECK(bytes_on_disk() <= kLimit);
  CHECK(bytes_on_disk() > kLimit - 2 * kSize);
  CHECK(collected.bytes == before - bytes_on_disk());
  const int left = 30 - static_cast<int>(collected.entries);
  CHECK(count_served(cache, 30 - left, 30, kSize) == left);

  Cache bystander(config());
  CHECK(serves(bystander, record_of(29, kSize)));
  cache.remember(key_of(0), "aux");
  CHECK(cache.clear().entries == left);
  CHECK(bytes_on_disk() < 45'000);
  CHECK_FALSE(serves(bystander, record_of(29, kSize)));
  CHECK_FALSE(cache.recall(key_of(0)));
  CHECK(put(bystander, record_of(0)));
  CHECK(serves(cache, record_of(0)));
}

}  // namespace
}  // namespace stoker::test
