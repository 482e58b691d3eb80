#include "tests/runtime/backends/cpu/ascend/fixture.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "base/files.hpp"
#include "base/numeric/float_format.hpp"
#include "tests/support/sandbox.hpp"

namespace stoker::test {

Runtime new_runtime(std::string_view target, TextMap settings) {
  settings.insert({{"TARGET", std::string(target)}, {"CACHE_DIR", kSharedStore}});
  return Runtime(
      {.settings = std::move(settings), .environment = TextMap{{"PATH", std::getenv("PATH")}}});
}

Runtime& runtime_for(std::string_view target) {
  static Runtime for_910 = new_runtime(k910);
  static Runtime for_950 = new_runtime(k950);
  return target == k910 ? for_910 : for_950;
}

Source source_of(std::string_view file) {
  return read_source(fs::path(STOKER_SOURCE_DIR "/tests/runtime/backends/cpu/ascend/sources") /
                     file);
}

std::string marked_place(std::string_view file, std::string_view mark) {
  const std::string text = source_of(file).text;
  const std::size_t at = text.find(fmt::format("// <- {}\n", mark));
  REQUIRE(at != std::string::npos);
  return fmt::format("{}:{}", file, std::count(text.data(), &text[at], '\n') + 1);
}

Kernel kernel_of(std::string_view target, std::string_view file, std::string_view name) {
  return runtime_for(target).kernel(source_of(file), name);
}

Numbers random_numbers(std::size_t count, unsigned seed, int reach, double step) {
  Numbers numbers(count);
  std::uint64_t state = seed;
  for (double& number : numbers) {
    state = state * 6364136223846793005 + 1442695040888963407;
    number = (static_cast<int>((state >> 33) % (2 * reach + 1)) - reach) * step;
  }
  return numbers;
}

std::string pack(DType dtype, const Numbers& numbers) {
  const std::size_t size = bits_of(dtype) / 8;
  const FloatFormat* format = float_format(dtype);
  std::string bytes(numbers.size() * size, '\0');
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const std::uint64_t code = format ? format->encode(numbers[i]) : std::llrint(numbers[i]);
    std::memcpy(&bytes[i * size], &code, size);
  }
  return bytes;
}

Numbers unpack(DType dtype, std::string_view bytes) {
  const std::size_t size = bits_of(dtype) / 8;
  const FloatFormat* format = float_format(dtype);
  const bool is_signed = name_of(dtype).starts_with('i');
  Numbers numbers(bytes.size() / size);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    std::uint64_t code = 0;
    std::memcpy(&code, &bytes[i * size], size);
    const int spare = is_signed ? 64 - bits_of(dtype) : 0;
    numbers[i] = format ? format->decode(code)
                        : static_cast<double>(static_cast<std::int64_t>(code << spare) >> spare);
  }
  return numbers;
}

Numbers multiply(const Numbers& a, const Numbers& b, std::size_t k) {
  const std::size_t n = b.size() / k;
  Numbers c(a.size() / k * n);
  for (std::size_t i = 0; i < a.size(); ++i) {
    double* sums = &c[i / k * n];
    const double* row = &b[i % k * n];
    const double factor = a[i];
    for (std::size_t j = 0; j < n; ++j) sums[j] += factor * row[j];
  }
  return c;
}

std::string difference(const Numbers& actual, const Numbers& expected, double relative) {
  if (actual.size() != expected.size()) {
    return fmt::format("{} numbers, not {}", actual.size(), expected.size());
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i];
    const double e = expected[i];
    if (a == e || (std::isnan(a) && std::isnan(e))) continue;
    if (std::isfinite(e) && std::abs(a - e) <= relative * std::abs(e)) continue;
    return fmt::format("number {} is {}, not {}", i, a, e);
  }
  return {};
}

}  // namespace stoker::test
