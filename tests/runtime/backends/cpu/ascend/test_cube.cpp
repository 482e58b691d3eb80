#include <algorithm>
#include <cmath>

#include "tests/runtime/backends/cpu/ascend/fixture.hpp"

namespace stoker::test {
namespace {

using enum DType;

constexpr int kM = 32;
constexpr int kK = 64;
constexpr int kN = 96;

const Numbers kA = random_numbers(kM * kK, 1, 4, 1);
const Numbers kB = random_numbers(kK * kN, 2, 4, 1);
const Numbers kProduct = multiply(kA, kB, kK);

Numbers run(std::string_view target, std::string_view name, DType in = f16, DType out = f32,
            const Numbers& a = kA, const Numbers& b = kB) {
  std::string c = pack(out, Numbers(kM * kN));
  kernel_of(target, "cube.asc", name).launch({}, pack(in, a).data(), pack(in, b).data(), c.data());
  return unpack(out, c);
}

// The first letter is the order of the 16 by 16 fractals and the second that of their elements.
// Z goes along rows, and N down columns.
Numbers in_fractals(std::string_view layout, const Numbers& matrix, int columns) {
  const auto in_order = [](char letter, int down, int across, const auto& visit) {
    for (int i = 0; i < down * across; ++i) {
      letter == 'Z' ? visit(i / across, i % across) : visit(i % down, i / down);
    }
  };
  Numbers result;
  const int rows = static_cast<int>(matrix.size()) / columns;
  in_order(layout[0], rows / 16, columns / 16, [&](int i, int j) {
    in_order(layout[1], 16, 16, [&](int row, int column) {
      result.push_back(matrix[(i * 16 + row) * columns + j * 16 + column]);
    });
  });
  return result;
}

TEST_CASE("L0A is Zz on the 910B and Nz on the 950, L0B is Zn, and L0C is Nz") {
  const Numbers zz = in_fractals("ZZ", kA, kK);
  const Numbers nz = in_fractals("NZ", kA, kK);
  const Numbers b = in_fractals("ZN", kB, kN);
  const Numbers c = in_fractals("NZ", kProduct, kN);
  CHECK_NUMBERS(run(k910, "fractals", f16, f32, zz, b), c);
  CHECK_NUMBERS(run(k950, "fractals", f16, f32, nz, b), c);
  CHECK(run(k910, "fractals", f16, f32, nz, b) != c);
  CHECK(run(k950, "fractals", f16, f32, zz, b) != c);
}

TEST_CASE("a single row is read as a plain vector") {
  Numbers expected(kProduct.begin(), kProduct.begin() + kN);
  expected.resize(kM * kN);
  on_both([&](std::string_view target) {
    CHECK_NUMBERS(run(target, "gemv", f16, f32, kA, in_fractals("ZN", kB, kN)), expected);
  });
}

TEST_CASE("each dtype multiplies, with B transposed on its way to L0") {
  on_both([](std::string_view target) {
    for (const DType dtype : {f16, bf16, f32, i8}) {
      const std::string name = "product_" + std::string(name_of(dtype));
      CAPTURE(name);
      CHECK_NUMBERS(run(target, name, dtype, dtype == i8 ? i32 : f32), kProduct);
    }
  });
  CHECK_NUMBERS(run(k950, "product_f8e4m3", f8e4m3), kProduct);
  CHECK_CONTAINS(error_of<DriverError>([] { run(k910, "product_f8e4m3", f8e4m3); }),
                 "dav-2201 does not support the dtype fp8_e4m3fn_t");
}

TEST_CASE("a bias, accumulation, ReLU and a cast on the way out") {
  Numbers expected;
  for (int i = 0; i < kM * kN; ++i) expected.push_back(std::max(0.0, 2 * kProduct[i] + kB[i % kN]));
  on_both(
      [&](std::string_view target) { CHECK_NUMBERS(run(target, "fused", f16, f16), expected); });
}

TEST_CASE("a fill in L1, and integer sums that are scaled on the way out") {
  Numbers expected(kM * kN);
  for (int i = 0; i < 16 * kN; ++i) expected[i] = kProduct[i] / 2;
  on_both([&](std::string_view target) {
    CHECK_NUMBERS(run(target, "dequantized", i8, f16), expected);
  });
}

TEST_CASE("sums are quantized to bytes, with one scale or one for each column") {
  const auto quantize = [](double scaled, int offset, double lowest) {
    return std::clamp(std::clamp(std::nearbyint(scaled), -256.0, 255.0) + offset, lowest,
                      lowest + 255);
  };
  Numbers with_one;
  Numbers by_column(kM * kN);
  for (int i = 0; i < kM * kN; ++i) {
    const int column = i % kN;
    with_one.push_back(quantize(kProduct[i] * 2.5, -3, -128));
    by_column[(column / 32 * kM + i / kN) * 32 + column % 32] =
        quantize(kProduct[i] * column / 16, column, 0);
  }
  on_both([&](std::string_view target) {
    CHECK_NUMBERS(run(target, "quantized", f16, i8), with_one);
    CHECK_NUMBERS(run(target, "quantized_by_column", i8, u8), by_column);
  });
}

TEST_CASE("only the 910B multiplies int4") {
  const auto pair = [](double low, double high) {
    return (std::lround(low) & 15) | (std::lround(high) & 15) << 4;
  };
  Numbers a;
  Numbers b;
  for (int i = 0; i < kM * kK; i += 2) a.push_back(pair(kA[i], kA[i + 1]));
  for (int i = 0; i < kN * kK; i += 2) {
    b.push_back(pair(kB[i % kK * kN + i / kK], kB[(i % kK + 1) * kN + i / kK]));
  }
  CHECK_NUMBERS(run(k910, "product_i4", u8, i32, a, b), kProduct);
  CHECK_CONTAINS(error_of<DriverError>([&] { run(k950, "product_i4", u8, i32, a, b); }),
                 "does not support the dtypes int4b_t times int4b_t");
}

TEST_CASE("the 950 reads columns") {
  Numbers transposed;
  for (int i = 0; i < kM * kK; ++i) transposed.push_back(kA[i % kM * kK + i / kM]);
  CHECK_NUMBERS(run(k950, "from_columns", f16, f32, transposed), kProduct);
}

TEST_CASE("the 950 writes columns, and splits a result between two UBs") {
  Numbers transposed;
  for (int i = 0; i < kM * kN; ++i) transposed.push_back(kProduct[i % kM * kN + i / kM]);
  CHECK_NUMBERS(run(k950, "columns"), transposed);
  CHECK_NUMBERS(run(k950, "halves"), kProduct);
  CHECK_CONTAINS(error_of<DriverError>([] { run(k910, "columns"); }),
                 "dav-2201 does not support Fixpipe with FixpipeParamsArch3510");
  CHECK_CONTAINS(error_of<DriverError>([] { run(k910, "halves"); }),
                 "dav-2201 has no data path from L0C to UB");
}

TEST_CASE("a mix kernel that is declared in its body passes data through GM") {
  Numbers doubled = kProduct;
  for (double& number : doubled) number *= 2;
  on_both([&](std::string_view target) { CHECK_NUMBERS(run(target, "through_gm"), doubled); });
}

}  // namespace
}  // namespace stoker::test
