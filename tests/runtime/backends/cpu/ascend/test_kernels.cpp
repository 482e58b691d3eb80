#include <algorithm>
#include <cmath>

#include "tests/runtime/backends/cpu/ascend/fixture.hpp"

// The built-in rmsnorm and the examples. They are compiled with --cce-auto-sync=off, so a missing
// barrier fails too, and launched with few blocks, so each core reuses its buffers.

namespace stoker::test {
namespace {

using enum DType;

constexpr std::string_view kMatmul = STOKER_SOURCE_DIR "/examples/ascend_matmul";
constexpr std::string_view kMix = STOKER_SOURCE_DIR "/examples/ascend_mix";

Kernel strict_kernel(std::string_view target, Name name, Values values) {
  Source source = runtime_for(target).render(name, values);
  source.flags.emplace_back("--cce-auto-sync=off");
  return runtime_for(target).kernel(source);
}

// Half a step of the result's type, and a little for the sums in float.
double tolerance(DType dtype) {
  return (dtype == bf16 ? 0x1p-8 : dtype == f16 ? 0x1p-11 : 0) + 1e-6;
}

struct Norm {
  Norm(std::int64_t rows, std::int64_t cols, double eps)
      : x(random_numbers(rows * cols, 1, 100, 0.125)), w(random_numbers(cols, 2)) {
    for (auto row = x.begin(); row != x.end(); row += cols) {
      double squares = 0;
      for (std::int64_t i = 0; i < cols; ++i) squares += row[i] * row[i];
      const double root = std::sqrt(squares / static_cast<double>(cols) + eps);
      for (std::int64_t i = 0; i < cols; ++i) y.push_back(row[i] / root * w[i]);
    }
  }

  Numbers x;
  Numbers w;
  Numbers y;
};

TEST_CASE("rmsnorm takes any number of rows through its template") {
  on_both([](std::string_view target) {
    for (const std::int64_t rows : {0, 1, 200}) {
      const Norm norm(rows, 37, 0.5);
      std::string y(rows * 37 * 2, '\0');
      runtime_for(target).call("rmsnorm", {Tensor(pack(f16, norm.x).data(), f16, {rows, 37}),
                                           Tensor(pack(f16, norm.w).data(), f16, {37}),
                                           Tensor(y.data(), f16, {rows, 37}), Value(0.5)});
      CHECK_NUMBERS(unpack(f16, y), norm.y, tolerance(f16));
    }
  });
}

TEST_CASE("rmsnorm works in place on rows that fill UB, and on longer and ragged ones") {
  const auto check = [](std::string_view target, DType dtype, std::int64_t cols) {
    CAPTURE(target);
    CAPTURE(cols);
    const std::uint32_t rows = 5;
    const Norm norm(rows, cols, 0);
    std::string x = pack(dtype, norm.x);
    void* const absent = nullptr;  // The residual, and the scales.
    strict_kernel(target, "rmsnorm", {{"dtype", dtype}, {"cols", cols}})
        .launch({.grid = {2}}, x.data(), pack(dtype, norm.w).data(), x.data(), absent, absent, 0.0F,
                rows, static_cast<std::uint32_t>(cols), 1U, cols, cols, cols, cols, cols, cols);
    CHECK_NUMBERS(unpack(dtype, x), norm.y, tolerance(dtype));
  };
  check(k910, f32, 7680);
  check(k910, bf16, 9216);
  check(k910, f32, 15361);
  check(k910, f16, 20001);
  check(k950, f32, 1);
  check(k950, bf16, 9217);
}

struct Linear {
  static constexpr std::int64_t kN = 144;
  static constexpr std::int64_t kK = 160;

  Linear(DType dtype, std::uint32_t m) : m(m) {
    const Numbers left = random_numbers(m * kK, 3);
    const Numbers right = random_numbers(kK * kN, 4);
    a = pack(dtype, left);
    b = pack(dtype, right);
    product = multiply(left, right, kK);
  }

  std::uint32_t m;
  std::string a;
  std::string b;
  Numbers product;
};

TEST_CASE("the matmul example, with ragged tiles and a last tile of one row") {
  on_both([](std::string_view target) {
    const Linear strict(bf16, 129);
    std::string c(strict.product.size() * 4, '\0');
    strict_kernel(target, kMatmul, {{"dtype", bf16}, {"n", Linear::kN}, {"k", Linear::kK}})
        .launch({}, strict.a.data(), strict.b.data(), c.data(), strict.m);
    CHECK_NUMBERS(unpack(f32, c), strict.product);

    const Linear plain(f16, 21);
    c.assign(plain.product.size() * 4, '\0');
    runtime_for(target).call(kMatmul, {Tensor(plain.a.data(), f16, {plain.m, Linear::kK}),
                                       Tensor(plain.b.data(), f16, {Linear::kK, Linear::kN}),
                                       Tensor(c.data(), f32, {plain.m, Linear::kN})});
    CHECK_NUMBERS(unpack(f32, c), plain.product);
  });
}

TEST_CASE("the mix example runs on the 950, and says why not on the 910B") {
  const Linear linear(f16, 131);
  const Numbers bias = random_numbers(Linear::kN, 5);
  const std::string bias_bytes = pack(f32, bias);
  Numbers expected = linear.product;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] = std::max(0.0, expected[i] + bias[i % Linear::kN]);
  }
  expected = unpack(f16, pack(f16, expected));

  std::string y(expected.size() * 2, '\0');
  strict_kernel(k950, kMix, {{"dtype", f16}, {"n", Linear::kN}, {"k", Linear::kK}})
      .launch({}, linear.a.data(), linear.b.data(), bias_bytes.data(), y.data(), linear.m);
  CHECK_NUMBERS(unpack(f16, y), expected);

  const auto call = [&](std::string_view target) {
    std::ranges::fill(y, '\0');
    runtime_for(target).call(kMix, {Tensor(linear.a.data(), f16, {linear.m, Linear::kK}),
                                    Tensor(linear.b.data(), f16, {Linear::kK, Linear::kN}),
                                    Tensor(bias_bytes.data(), f32, {Linear::kN}),
                                    Tensor(y.data(), f16, {linear.m, Linear::kN})});
  };
  call(k950);
  CHECK_NUMBERS(unpack(f16, y), expected);
  CHECK_CONTAINS(error_of<InputError>([&] { call(k910); }), "no data path from L0C to UB");
}

}  // namespace
}  // namespace stoker::test
