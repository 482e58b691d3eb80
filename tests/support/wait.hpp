#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <thread>

#include "tests/support/check.hpp"

namespace stoker::test {

// Long enough for any machine, and well short of ctest's own limit, which names no cause.
inline constexpr std::chrono::minutes kDeadline{5};

// Returns once `condition()` holds. At the deadline the test fails, saying `what` it waited for.
template <typename Condition>
void wait_until(std::string_view what, const Condition& condition) {
  const auto end = std::chrono::steady_clock::now() + kDeadline;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) FAIL("timed out waiting for ", std::string(what));
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

}  // namespace stoker::test
