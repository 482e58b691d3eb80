#include "base/numeric/float_format.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <stoker/error.hpp>

namespace stoker {
namespace {

// e8m0 holds powers of two alone: it has no sign, no zero and no subnormals.
constexpr stoker_host::Format kE8M0 = {8, 0, 0xfe, 0xff, false};
constexpr int kE8M0Bias = 127;

bool has_nan(const FloatFormat& format) { return format.nan > format.largest; }

// Of a positive number. It is above `largest` for one that is too large.
unsigned magnitude_code(const FloatFormat& format, double value) {
  if (format.fraction_bits != 0) return stoker_host::encode(format, value);
  if (std::isinf(value)) return format.nan;
  const int exponent = std::ilogb(value);
  const int nearest = exponent + (std::ldexp(value, -exponent) >= 1.5 ? 1 : 0);
  return std::clamp<int>(nearest + kE8M0Bias, 0, static_cast<int>(format.nan));
}

}  // namespace

double FloatFormat::decode(std::uint64_t code) const {
  if (fraction_bits != 0) return stoker_host::decode(*this, static_cast<unsigned>(code));
  return code == nan ? std::nan("") : std::ldexp(1.0, static_cast<int>(code) - kE8M0Bias);
}

std::uint64_t FloatFormat::encode(double value) const {
  if (fraction_bits == 0) return value > 0 ? magnitude_code(*this, value) : nan;
  if (!std::isnan(value))
    return stoker_host::encode(*this, value, stoker_host::Round::nearest_even, !has_nan(*this));
  if (!has_nan(*this))
    throw InputError("the data contains NaN, which the tensor's dtype cannot represent");
  const unsigned quiet = (largest + 1) | 1U << (fraction_bits - 1);
  return (std::signbit(value) ? sign() : 0) | quiet;
}

bool FloatFormat::holds(double value) const {
  if (std::isnan(value)) return has_nan(*this);
  if (std::isinf(value)) return has_infinity;
  if (fraction_bits == 0 && value <= 0) return false;
  return magnitude_code(*this, std::fabs(value)) <= largest;
}

const FloatFormat* float_format(DType dtype) {
  struct Row {
    DType dtype;
    FloatFormat format;
  };
  static constexpr std::array<Row, 7> kRows = {{
      {DType::f32, {stoker_host::kF32}},
      {DType::f16, {stoker_host::kF16}},
      {DType::bf16, {stoker_host::kBF16}},
      {DType::f8e4m3, {stoker_host::kE4M3}},
      {DType::f8e5m2, {stoker_host::kE5M2}},
      {DType::f8e8m0, {kE8M0}},
      {DType::f4e2m1, {stoker_host::kE2M1}},
  }};
  const auto* const row = std::ranges::find(kRows, dtype, &Row::dtype);
  return row == kRows.end() ? nullptr : &row->format;
}

}  // namespace stoker
