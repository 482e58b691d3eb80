#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>

namespace stoker::bench {

// The time of one `call(i)`, with i cycling below `count`: the median of nine rounds of 50 ms.
template <typename Call>
double nanoseconds_each(std::size_t count, Call call) {
  using Clock = std::chrono::steady_clock;
  constexpr int kPasses = 100;  // Between two looks at the clock.
  std::array<double, 9> rounds{};
  for (std::size_t i = 0; i < count; ++i) call(i);
  for (double& round : rounds) {
    const Clock::time_point start = Clock::now();
    std::chrono::duration<double, std::nano> spent{};
    std::size_t calls = 0;
    for (; spent < std::chrono::milliseconds(50); spent = Clock::now() - start) {
      for (int pass = 0; pass < kPasses; ++pass) {
        for (std::size_t i = 0; i < count; ++i) call(i);
      }
      calls += kPasses * count;
    }
    round = spent.count() / static_cast<double>(calls);
  }
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2];
}

}  // namespace stoker::bench
