#include "tests/support/skip.hpp"

#include <doctest/doctest.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <new>

namespace stoker::test {
namespace {

struct SkipLog {
  std::atomic<std::size_t> size = 0;
  std::array<char, 1 << 16> text;
};

// Shared memory, mapped before main(), so that what a forked child writes reaches its parent.
SkipLog* const skip_log = new (::mmap(nullptr, sizeof(SkipLog), PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_ANONYMOUS, -1, 0)) SkipLog;

}  // namespace

void report_skip(std::string_view reason) {
  const std::string line =
      fmt::format("SKIPPED {}: {}\n", doctest::getContextOptions()->currentTest->m_name, reason);
  const std::size_t at = skip_log->size.fetch_add(line.size());
  REQUIRE(at + line.size() <= skip_log->text.size());
  line.copy(&skip_log->text.at(at), line.size());
}

std::string reported_skips() {
  return {skip_log->text.data(), std::min(skip_log->size.load(), skip_log->text.size())};
}

}  // namespace stoker::test
