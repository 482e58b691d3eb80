#pragma once

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/runtime.hpp>

#include "base/files.hpp"
#include "base/text.hpp"
#include "tests/support/check.hpp"

namespace stoker::test {

// Real kernels for the CPU, each of which stores its own number.
struct StoreFixture {
  StoreFixture() { fs::create_directory(root / "tmp"); }

  static Source source_of(int number) {
    return {.text = "template <int N> __global__ void fill(int* out) { *out = N; }",
            .entry = "fill<" + std::to_string(number) + ">"};
  }

  Runtime runtime() {
    return Runtime({.settings = settings,
                    .environment = environment,
                    .log = [this](LogLevel level, std::string_view message) {
                      if (level == LogLevel::warning) warnings.emplace_back(message);
                    }});
  }

  // Runs kernels in a new Runtime, checks their results, and returns how many were compiled.
  int run(std::initializer_list<int> numbers) {
    Runtime fresh = runtime();
    for (const int number : numbers) {
      int result = -1;
      fresh.kernel(source_of(number)).launch({}, &result);
      CHECK(result == number);
    }
    return static_cast<int>(fresh.counters().compiled);
  }

  // Checks that there was exactly one warning since the last call, and that it holds `part`.
  void expect_one_warning(std::string_view part) {
    const std::string all = join(std::exchange(warnings, {}), "\n");
    CHECK_CONTAINS(all, part);
    CHECK_MESSAGE(!contains(all, "\n"), all);
  }

  TempDirectory root;
  fs::path directory = root / "cache";
  fs::path store_file = directory / "store-v2.1.db";
  TextMap settings{{"TARGET", "host"}, {"CACHE_DIR", directory}, {"CACHE_MODE", "local"}};
  TextMap environment{{"PATH", std::getenv("PATH")}, {"TMPDIR", root / "tmp"}};
  std::vector<std::string> warnings;
};

}  // namespace stoker::test
