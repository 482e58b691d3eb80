#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/numeric/float_format.hpp"
#include "tests/runtime/backends/cpu/ascend/fixture.hpp"

namespace stoker::test {
namespace {

using enum DType;

constexpr std::size_t kBytes = 8192;

struct Inputs {
  DType dtype = f32;
  Numbers a;
  Numbers b;
  int n = 0;
  std::optional<DType> result;
};

// Checks all of y, which must be zero past `expected`.
void check(std::string_view target, std::string_view name, const Inputs& in, Numbers expected,
           double relative = 0) {
  CAPTURE(name);
  CAPTURE(in.n);
  std::array<std::string, 3> tensors = {pack(in.dtype, in.a), pack(in.dtype, in.b)};
  for (std::string& tensor : tensors) tensor.resize(kBytes);
  kernel_of(target, "vector.asc", name)
      .launch({}, tensors[0].data(), tensors[1].data(), tensors[2].data(), in.n);
  const Numbers y = unpack(in.result.value_or(in.dtype), tensors[2]);
  expected.resize(y.size());
  CHECK_NUMBERS(y, expected, relative);
}

void check_both(std::string_view name, const Inputs& in, const Numbers& expected,
                double relative = 0) {
  on_both([&](std::string_view target) { check(target, name, in, expected, relative); });
}

// For kernels that put each operation's n results 128 elements apart.
template <typename Operations>
Numbers side_by_side(const Inputs& in, const Operations& operations) {
  Numbers expected(2048);
  for (int i = 0; i < in.n; ++i) {
    const Numbers results = operations(in.a[i], in.b[i]);
    for (std::size_t j = 0; j < results.size(); ++j) expected[j * 128 + i] = results[j];
  }
  return unpack(in.dtype, pack(in.dtype, expected));
}

Numbers counting(std::size_t count, double first = 1) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

enum Mode { kNone, kRint, kFloor, kCeil, kRound, kTrunc, kOdd };

// Picks between the two neighbours of x.
double choose(double x, double low, double high, bool low_is_even, int mode) {
  if (x == low || mode == kFloor) return low;
  if (mode == kCeil) return high;
  if (mode == kTrunc) return x > 0 ? low : high;
  if (mode == kOdd) return low_is_even ? high : low;
  if (x - low != high - x) return x - low < high - x ? low : high;
  if (mode == kRound) return x > 0 ? high : low;
  return low_is_even ? low : high;
}

// Points on, between and halfway between neighbouring numbers of a format, from its smallest up.
void check_narrowing(std::string_view target, DType to, int mode) {
  const FloatFormat& format = *float_format(to);
  std::uint64_t largest = (1U << (bits_of(to) - 1)) - 1;
  while (!std::isfinite(format.decode(largest))) --largest;
  Inputs in{.n = mode, .result = to};
  Numbers expected;
  for (std::uint64_t i = 0; i < 128; ++i) {
    const std::uint64_t code = i * (largest - 1) / 127;
    const double low = format.decode(code);
    const double high = format.decode(code + 1);
    for (const double part : {0.0, 0.25, 0.5, 0.75}) {
      const double x = low + part * (high - low);
      in.a.insert(in.a.end(), {x, -x});
      expected.push_back(choose(x, low, high, code % 2 == 0, mode));
      expected.push_back(part == 0 ? -x : choose(-x, -high, -low, code % 2 != 0, mode));
    }
  }
  check(target, "f32_" + std::string(name_of(to)), in, expected);
}

Numbers to_whole(const Numbers& numbers, int mode, double limit) {
  Numbers result;
  for (const double x : numbers) {
    const double low = std::floor(x);
    result.push_back(
        std::clamp(choose(x, low, low + 1, std::fmod(low, 2) == 0, mode), -limit, limit - 1));
  }
  return result;
}

// Scores, then at 512 their indices, in runs of `run` that are each in descending order.
Numbers sorted(const Numbers& scores, std::ptrdiff_t run) {
  Numbers indices = counting(scores.size(), 0);
  const auto score = [&](double index) { return scores[static_cast<std::size_t>(index)]; };
  for (auto first = indices.begin(); first != indices.end(); first += run) {
    std::ranges::sort(first, first + run, {}, [&](double i) { return std::pair(-score(i), i); });
  }
  Numbers result(512);
  std::ranges::transform(indices, result.begin(), score);
  result.insert(result.end(), indices.begin(), indices.end());
  return result;
}

TEST_CASE("arithmetic on floats gives exactly `count` results") {
  const Inputs in{f32, random_numbers(128, 1), random_numbers(128, 2), 101};
  check_both("reals", in, side_by_side(in, [](double a, double b) -> Numbers {
               return {a + b,
                       a - b,
                       a * b,
                       a / b,
                       std::max(a, b),
                       std::min(a, b),
                       a + 1.5,
                       a * -3,
                       std::max(a, 0.5),
                       std::min(a, 0.5),
                       std::abs(a),
                       a > 0 ? a : 0,
                       a > 0 ? a : a / 8};
             }));
}

TEST_CASE("functions of halves are rounded once") {
  const Inputs in{f16, random_numbers(128, 3, 40), random_numbers(128, 4), 128};
  check_both("functions", in, side_by_side(in, [](double a, double b) -> Numbers {
               return {std::sqrt(a), 1 / std::sqrt(a), std::exp(a), std::log(a),
                       1 / a,        3 * a + 2,        a * b + 2,   a * 2 + b};
             }));
}

TEST_CASE("integers wrap") {
  const Inputs in{i32, random_numbers(128, 5, 1 << 29, 3), random_numbers(128, 6, 1 << 29, 3), 70};
  check_both(
      "integers", in, side_by_side(in, [](double x, double y) {
        const auto a = static_cast<std::int64_t>(x);
        const auto b = static_cast<std::int64_t>(y);
        Numbers results;
        for (const auto r : {a + b, a * b, std::min(a, b), a * 8, a >> 3, a & b, a | b, ~a}) {
          results.push_back(static_cast<std::int32_t>(r));
        }
        return results;
      }));
}

TEST_CASE("strides place each block and repeat, and a mask picks lanes") {
  const Numbers a = counting(256);
  const Numbers b = counting(256, 1000);
  Numbers expected(512);
  for (int repeat = 0; repeat < 3; ++repeat) {
    for (int lane = 0; lane < 19; ++lane) {
      expected[repeat * 128 + lane / 8 * 16 + lane % 8] =
          a[repeat * 64 + lane] + b[repeat * 8 + lane % 8];
    }
  }
  check_both("strided", {f32, a, b, 19}, expected);

  expected.assign(256, 0);
  for (const int i : {0, 2, 127, 128, 130, 255}) expected[i] = a[i];
  check_both("masked", {f16, a}, expected);

  expected.assign(512, 0);
  std::copy_n(a.begin(), 150, expected.begin());
  for (const int i : {0, 1, 2, 64, 65, 66}) expected[256 + i] = a[i];
  check_both("preset", {f32, a, {}, 150}, expected);
  check_both("widened", {f16, a, {}, 3, f32}, counting(192));
}

TEST_CASE("a repeat sees what the one before it wrote") {
  const Numbers a = random_numbers(256, 7);
  Numbers sums(64);
  for (std::size_t i = 0; i < a.size(); ++i) sums[i % 64] += a[i];
  check_both("accumulated", {f32, a, {}, 4}, sums);
}

TEST_CASE("indices, fills, broadcasts, gathers and transposes") {
  Numbers expected = counting(130, 5);
  expected.resize(576);
  for (const int i : {256, 257, 264, 265}) expected[i] = 7;
  for (int i = 0; i < 64; ++i) expected[512 + i] = 1 + (i >> 3);
  check_both("generated", {f32, counting(8), {}, 130}, expected);

  check_both("gathered", {i32, counting(64, 100), {40, 0, 8, 8}, 4}, {111, 101, 103, 103});

  expected.clear();
  for (int i = 0; i < 256; ++i) expected.push_back(i % 16 * 16 + (i >> 4));
  check_both("transposed", {f16, counting(256, 0)}, expected);
}

TEST_CASE("a comparison steers a select") {
  Inputs in{f32, random_numbers(128, 8, 2), random_numbers(128, 9, 2)};
  for (in.n = 0; in.n < 6; ++in.n) {
    Numbers expected(256);
    for (int i = 0; i < 128; ++i) {
      const double a = in.a[i];
      const double b = in.b[i];
      expected[i] = std::array{(a < b), (a > b), a == b, a <= b, a >= b, a != b}[in.n] ? a : 9;
      expected[128 + i] = a > 0 ? a : b;
    }
    check_both("chosen", in, expected);
  }

  Numbers expected(256);
  for (int i = 0; i < 128; ++i) {
    if (i % 64 < 50) expected[i] = std::max(in.a[i], in.b[i % 64]);
    expected[128 + i] = in.a[i % 64] < 0 ? in.a[i] : in.b[i];
  }
  check_both("chosen_by_repeats", in, expected);
}

TEST_CASE("casts between floating types follow each rounding mode") {
  on_both([](std::string_view target) {
    for (int mode = kNone; mode <= kOdd; ++mode) check_narrowing(target, f16, mode);
    for (int mode = kRint; mode <= kTrunc; ++mode) check_narrowing(target, bf16, mode);
  });
  check_narrowing(k950, f8e4m3, kRint);
  check_narrowing(k950, f8e5m2, kRint);

  const Numbers edges = {1e6, -1e6, INFINITY, NAN, 1e-30};
  check_both("f32_f16", {f32, edges, {}, kRint, f16}, {INFINITY, -INFINITY, INFINITY, NAN, 0});
  check_both("f32_f16", {f32, edges, {}, kCeil, f16}, {INFINITY, -65504, INFINITY, NAN, 0x1p-24});
  for (const DType from : {f16, bf16}) {
    const Numbers exact = {0x1p-24, -1.5, 256, -INFINITY, NAN};
    check_both(std::string(name_of(from)) + "_f32", {from, exact, {}, kNone, f32}, exact);
  }
}

TEST_CASE("casts to and from integers follow each rounding mode, and saturate") {
  Numbers a = random_numbers(1000, 10, 800);
  for (int mode = kRint; mode <= kTrunc; ++mode) {
    check_both("f16_i8", {f16, a, {}, mode, i8}, to_whole(a, mode, 128));
    check_both("f32_f32", {f32, a, {}, mode}, to_whole(a, mode, 0x1p31));
    check_both("f32_i32", {f32, a, {}, mode, i32}, to_whole(a, mode, 0x1p31));

    // Floats are four apart here.
    Numbers large;
    Numbers expected = to_whole(a, mode == kTrunc ? kFloor : mode, 0x1p31);
    for (std::size_t i = 0; i < a.size(); ++i) {
      large.push_back(0x1.8p25 + 4 * a[i]);
      if (mode == kRound) expected[i] = std::floor(a[i] + 0.5);
      expected[i] = 0x1.8p25 + 4 * expected[i];
    }
    check_both("i32_f32", {i32, large, {}, mode, f32}, expected);
  }
  check_both("f32_i32", {f32, {1e20, -INFINITY, NAN}, {}, kRint, i32}, {0x1p31 - 1, -0x1p31, 0});
}

TEST_CASE("reductions of a whole tensor") {
  const Numbers a = random_numbers(2048, 11, 100);
  const double strided =
      std::reduce(a.begin(), a.begin() + 10) + std::reduce(a.begin() + 128, a.begin() + 138);
  for (const int n : {1, 63, 777, 2048}) {
    const auto top = std::max_element(a.begin(), a.begin() + n);
    check_both(
        "reduced", {f32, a, {}, n},
        {std::reduce(a.begin(), a.begin() + n), 0, *top, static_cast<double>(top - a.begin()),
         *std::min_element(a.begin(), a.begin() + n), strided});
  }
}

TEST_CASE("reductions of each repeat, block and pair") {
  const Numbers a = random_numbers(256, 12, 100);
  Numbers expected(176);
  for (int i = 0; i < 256; ++i) {
    expected[i / 64] += a[i];
    expected[8 + i / 64] = i % 64 == 0 ? a[i] : std::max(a[i], expected[8 + i / 64]);
    expected[16 + i / 8] = i % 8 == 0 ? a[i] : std::min(a[i], expected[16 + i / 8]);
    expected[48 + i / 2] += a[i];
  }
  check_both("reduced_parts", {f32, a}, expected);
}

TEST_CASE("sorts are descending, and ties keep their order") {
  const Numbers scores = random_numbers(512, 13, 20);
  check_both("sorted_runs", {f16, scores, {}, 512}, sorted(scores, 32));
  check_both("sorted_whole", {f32, scores, {}, 512}, sorted(scores, 512));
  check_both("merged", {f32, scores}, sorted(scores, 512));
  check_both("merged_until_one_ends", {f32, {9, 0, 5, 0}, {8, 0, 7, 0, 6, 0, 1, 0}}, {2, 3});
}

TEST_CASE("GatherMask packs what a pattern chooses, and counts it") {
  Numbers expected = {4, 32, 0, 0, 0, 0, 0, 0, 96, 97, 98, 99, 0, 0, 0, 0};
  for (const int first : {0, 128}) {
    for (int i = 3; i < 64; i += 4) expected.push_back(first + i);
  }
  check_both("compacted", {f32, counting(256), {}, 99}, expected);
}

TEST_CASE("DataCopy moves whole blocks only") {
  check_both("rounded_down", {f32, counting(64), {}, 23}, counting(16));
  Numbers expected = counting(24, 9);
  for (int i = 0; i < 24; ++i) expected[i] = i < 8 ? i + 1 : i < 16 ? 0 : i + 9;
  check_both("pieces", {f32, counting(64)}, expected);
}

TEST_CASE("DataCopyPad pads on the way in, and writes exact bytes on the way out") {
  on_both([](std::string_view target) {
    const double filler = target == k910 ? 1 : 9;  // The last piece asks for no padding.
    check(target, "padded", {f32, counting(64)},
          {9, 1, 2, 3,      9,      9,      9,      9,
           0, 0, 0, 0,      0,      0,      0,      0,  // A piece, then the gap.
           9, 5, 6, 7,      9,      9,      9,      9,
           0, 0, 0, 0,      0,      0,      0,      0,  //
           1, 2, 3, filler, filler, filler, filler, filler});
  });
  check_both("preset_padding", {f32, counting(8), {}, 1}, {1, 2, 3, 4, 5, 6, 7, 7});
  check_both("preset_padding", {f32, counting(8)}, {1, 2, 3, 4, 5, 6, NAN, NAN});
  check_both("unpadded", {f32, counting(64), Numbers(8, -1)}, {1, 2, 3, -1, 17, 18, 19, -1});
}

TEST_CASE("the 950 puts loops around copies, and can leave rows unpadded") {
  for (const int compact : {0, 1}) {
    Numbers expected;
    for (const double x : {1, 7, 17, 23}) {
      const Numbers piece =
          compact != 0
              ? Numbers{x, x + 1, x + 2, x + 3, x + 4, x + 5, 9, 9, 0, 0, 0, 0, 0, 0, 0, 0}
              : Numbers{x, x + 1, x + 2, 9, 9, 9, 9, 9, x + 3, x + 4, x + 5, 9, 9, 9, 9, 9};
      expected.insert(expected.end(), piece.begin(), piece.end());
    }
    for (const double x : counting(8)) expected.push_back(x);
    check(k950, "looped", {f32, counting(64), {}, compact}, expected);
  }
  check(k950, "looped_out", {f32, counting(64)},
        {1, 2, 3, 4, 5, 6, 7, 8, 17, 18, 19, 20, 21, 22, 23, 24, 1, 2, 3, 0, 4, 5, 6, 0});
}

TEST_CASE("a cast to int4 saturates, and puts the first of two values in the low bits") {
  const Numbers x = random_numbers(256, 21, 40);
  Numbers values;
  Numbers bytes;
  for (const double number : x) values.push_back(std::clamp(std::ceil(number), -8.0, 7.0));
  for (std::size_t i = 0; i < x.size(); i += 2) {
    bytes.push_back((std::lround(values[i]) & 15) | (std::lround(values[i + 1]) & 15) << 4);
  }
  check_both("through_int4", {f16, x}, values);
  check_both("through_int4", {f16, x, {}, 1}, bytes);
}

TEST_CASE("memory that was never written reads as NaN") {
  check_both("uninitialized", {}, Numbers(8, NAN));
}

TEST_CASE("blocks add to the same bytes of GM atomically") {
  const Numbers x = random_numbers(80 * 24, 14);
  Numbers sums(8);
  for (std::size_t i = 0; i < x.size(); ++i) sums[i % 8] += x[i];
  on_both([&](std::string_view target) {
    std::string y = pack(f32, Numbers(8));
    kernel_of(target, "vector.asc", "sum_blocks")
        .launch({.grid = {80}}, pack(f32, x).data(), y.data());
    CHECK_NUMBERS(unpack(f32, y), sums);
  });
}

}  // namespace
}  // namespace stoker::test
