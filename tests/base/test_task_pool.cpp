#include <atomic>
#include <numeric>
#include <stdexcept>

#include "base/task_pool.hpp"
#include "tests/support/check.hpp"

namespace stoker::test {

TEST_CASE("items that are prepared ahead are used in order, and not all held at once") {
  std::vector<std::size_t> prepared(1000);
  std::vector<std::size_t> used;
  std::atomic<std::size_t> count = 0;
  std::size_t most_held = 0;
  const auto prepare = [&](std::size_t i) {
    prepared[i] = i;
    ++count;
  };
  prepare_ahead(prepared.size(), 4, prepare, [&](std::size_t i) {
    most_held = std::max(most_held, count - used.size());
    used.push_back(prepared[i]);
  });
  std::iota(prepared.begin(), prepared.end(), 0);
  CHECK(used == prepared);
  CHECK(most_held <= 16);
}

TEST_CASE("an error in preparing or using an item ends the rest") {
  std::size_t used = 0;
  const auto fail_at_100 = [](std::size_t i) {
    if (i == 100) throw std::runtime_error("the hundredth");
  };
  CHECK_THROWS_WITH(prepare_ahead(1000, 4, fail_at_100, [&](std::size_t) { ++used; }),
                    "the hundredth");
  CHECK(used == 100);
  CHECK_THROWS_WITH(prepare_ahead(1000, 4, [](std::size_t) {}, fail_at_100), "the hundredth");
}

}  // namespace stoker::test
