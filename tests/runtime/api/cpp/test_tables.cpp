#include <atomic>
#include <thread>
#include <vector>

#include "runtime/launch/lookup_table.hpp"
#include "runtime/launch/recent_calls.hpp"
#include "tests/support/check.hpp"

using namespace stoker;

namespace {
Digest key_of(int number) { return digest_of(std::to_string(number)); }
}  // namespace

TEST_CASE("a reader finds all that was inserted before, while the table grows") {
  constexpr int kCount = 20'000;
  core::LookupTable<int> table;
  const int* first = &table.insert(key_of(0), 0);
  std::atomic<int> inserted = 1;
  int wrong = 0;
  std::thread reader([&] {
    for (int i = 0; inserted < kCount; ++i) {
      const int number = i % inserted;
      const int* found = table.find(key_of(number));
      wrong += found == nullptr || *found != number;
    }
  });
  for (; inserted < kCount; ++inserted) table.insert(key_of(inserted), inserted);
  reader.join();
  CHECK(wrong == 0);
  CHECK(&table.insert(key_of(0), 99) == first);
  CHECK(table.find(key_of(kCount)) == nullptr);
}

TEST_CASE("recent calls may be forgotten, but never give another call's answer") {
  const std::vector<int> answers(50'000);
  core::RecentCalls<int> recent;
  std::atomic<int> wrong = 0;
  const auto churn = [&] {
    for (int i = 0; i < 200'000; ++i) {
      const int number = i * 7 % 50'000;
      const int* found = recent.find(key_of(number));
      wrong += found != nullptr && found != &answers[number];
      recent.store(key_of(number), &answers[number]);
    }
  };
  std::thread other(churn);
  churn();
  other.join();
  CHECK(wrong == 0);
  recent.store(key_of(1), &answers[1]);
  CHECK(recent.find(key_of(1)) == &answers[1]);
}
