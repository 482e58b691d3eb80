#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <set>
#include <vector>

#include "tests/runtime/backends/cpu/cuda/fixture.hpp"

namespace stoker::test {
namespace {

// Numbers of one dtype in memory, coded here by arithmetic and not by the code under test.
class Numbers {
 public:
  // `skew` elements come before the first, to take its alignment away.
  Numbers(DType dtype, std::size_t count, std::size_t skew)
      : dtype_(dtype),
        width_(bits_of(dtype) / 8),
        fraction_bits_(dtype == DType::f32   ? 23
                       : dtype == DType::f16 ? 10
                                             : 7),
        bias_(dtype == DType::f16 ? 15 : 127),
        skew_(skew),
        bytes_((skew + count + 1) * width_, 0xff) {}

  Tensor tensor(List<std::int64_t> shape) const { return {&bytes_[skew_ * width_], dtype_, shape}; }
  double relative_step() const { return std::ldexp(1, -fraction_bits_); }
  double smallest() const { return std::ldexp(1, 1 - bias_ - fraction_bits_); }

  // A number of either sign, within a few powers of two of 2^exponent.
  void randomize(std::size_t i, int exponent, std::mt19937& random) {
    const auto biased = static_cast<std::uint32_t>(exponent + bias_ - random() % 4);
    const std::uint32_t code = (random() % 2) << (8 * width_ - 1) | biased << fraction_bits_ |
                               random() % (1U << fraction_bits_);
    std::memcpy(&bytes_[(skew_ + i) * width_], &code, width_);
  }

  // NaN where nothing was written.
  double operator[](std::size_t i) const {
    std::uint32_t code = 0;
    std::memcpy(&code, &bytes_[(skew_ + i) * width_], width_);
    const int biased = static_cast<int>(code >> fraction_bits_) & (2 * bias_ + 1);
    if (biased == 2 * bias_ + 1) return NAN;
    const double significand =
        code % (1U << fraction_bits_) * relative_step() + (biased == 0 ? 0 : 1);
    return std::ldexp(code >> (8 * width_ - 1) == 0 ? significand : -significand,
                      std::max(biased, 1) - bias_);
  }

 private:
  DType dtype_;
  std::size_t width_;
  int fraction_bits_;
  int bias_;
  std::size_t skew_;
  std::vector<unsigned char> bytes_;
};

struct Case {
  DType dtype;
  std::int64_t rows;
  std::int64_t cols;
  std::vector<NamedValue> values;
  double eps = 1e-6;
  int exponent = 1;  // Of the inputs.
  int skewed = -1;   // The argument that is not aligned.
  bool in_place = false;
};

// Through the template, unless a kernel is given.
void check(const Case& c, const Kernel* kernel = nullptr) {
  INFO(name_of(c.dtype), " [", c.rows, ", ", c.cols, "]");
  const std::size_t count = c.rows * c.cols;
  Numbers x(c.dtype, count, c.skewed == 0 ? 1 : 0);
  Numbers w(c.dtype, c.cols, c.skewed == 1 ? 1 : 0);
  Numbers y(c.dtype, count, c.skewed == 2 ? 1 : 0);
  std::mt19937 random(count);
  for (std::size_t i = 0; i < count; ++i) x.randomize(i, c.exponent, random);
  for (std::int64_t i = 0; i < c.cols; ++i) w.randomize(i, 0, random);
  if (c.in_place) y = x;

  const std::vector<Argument> arguments = {(c.in_place ? y : x).tensor({c.rows, c.cols}),
                                           w.tensor({c.cols}), y.tensor({c.rows, c.cols})};
  if (kernel != nullptr) {
    kernel->call(arguments);
  } else {
    cpu().runtime.call("rmsnorm", arguments, {.values = c.values});
  }

  // Half a step for rounding the result, and some steps of f32 for the sum and the products.
  const double tolerance = y.relative_step() / 2 + 0x1p-20;
  std::size_t wrong = 0;
  for (std::size_t row = 0; row < count; row += c.cols) {
    double squares = 0;
    for (std::int64_t i = 0; i < c.cols; ++i) squares += x[row + i] * x[row + i];
    const double root = std::sqrt(squares / static_cast<double>(c.cols) + c.eps);
    for (std::int64_t i = 0; i < c.cols; ++i) {
      const double expected = x[row + i] / root * w[i];
      if (!(std::abs(y[row + i] - expected) <= tolerance * std::abs(expected) + y.smallest()))
        ++wrong;
    }
  }
  CHECK(wrong == 0);
  CHECK(std::isnan(y[count]));
}

TEST_CASE("rmsnorm is right at DeepSeek-V3's sizes") {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) check({dtype, 33, 7168});
  check({DType::bf16, 128, 1536});
  check({DType::bf16, 1, 512});
}

TEST_CASE("rmsnorm is right on ragged and empty sizes") {
  check({DType::f32, 5, 1});
  check({DType::f16, 7, 1003});
  check({DType::f32, 3, 130});
  check({DType::bf16, 3, 2116});
  check({DType::f32, 0, 7168});
}

TEST_CASE("rmsnorm is right on rows too long for registers, with any whole warps") {
  check({DType::bf16, 2, 129280});
  check({DType::f32, 3, 7168, {{"threads", 96}}});
  CHECK_CONTAINS(error_of<InputError>([] { check({DType::f32, 1, 64, {{"threads", 48}}}); }),
                 "multiple of 32");
}

TEST_CASE("rmsnorm takes tensors that are not aligned, and works in place") {
  for (const int argument : {0, 1, 2}) {
    check({.dtype = DType::f16, .rows = 3, .cols = 7168, .skewed = argument});
  }
  check({.dtype = DType::f16, .rows = 3, .cols = 7168, .in_place = true});
  check({.dtype = DType::bf16, .rows = 2, .cols = 129280, .in_place = true});
}

TEST_CASE("rmsnorm adds eps, and sums in f32") {
  check({.dtype = DType::f32, .rows = 2, .cols = 7168, .exponent = -10});
  check({.dtype = DType::f32, .rows = 2, .cols = 7168, .values = {{"eps", 0.5}}, .eps = 0.5});
  check({.dtype = DType::f16, .rows = 2, .cols = 7168, .exponent = 14});
}

TEST_CASE("rmsnorm's fallback kernel is right for every shape, and is one for each dtype") {
  for (const char* target : {"host", "host-dav-2201", "host-dav-3510"}) {
    INFO(std::string(target));
    Cpu fresh({{"TARGET", target}, {"ON_MISS", "fallback"}});
    std::set<std::string> keys;
    for (const Case& c : {Case{DType::f32, 5, 1}, Case{DType::f32, 3, 7168},
                          Case{DType::f32, 2, 15361}, Case{DType::f16, 7, 1003},
                          Case{.dtype = DType::f16, .rows = 3, .cols = 4096, .skewed = 1},
                          Case{DType::bf16, 80, 512}, Case{DType::bf16, 0, 64},
                          Case{.dtype = DType::bf16, .rows = 2, .cols = 20000, .in_place = true}}) {
      const Kernel kernel = fresh.runtime.kernel("rmsnorm", {{"dtype", c.dtype}, {"cols", c.cols}});
      REQUIRE(kernel.is_fallback());
      keys.insert(kernel.key());
      check(c, &kernel);
    }
    CHECK(keys.size() == 3);
  }
}

TEST_CASE("the fallback rmsnorm compiles for a device without spills") {
  Runtime runtime(cpu().options({{"CHECK_NO_SPILLS", "1"}, {"CHECK_NO_LOCAL_MEMORY", "1"}}));
  Source general = runtime.render("rmsnorm", {{"dtype", "bf16"}, {"cols", 8}}, "sm_90a");
  general.entry = "rmsnorm<__nv_bfloat16, 0, 256>";
  CHECK(runtime.compile(general, "sm_90a").kernels.at(0).spills == 0);
}

}  // namespace
}  // namespace stoker::test
