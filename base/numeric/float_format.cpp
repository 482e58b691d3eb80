#include "base/numeric/float_format.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <stoker/error.hpp>

namespace stoker {
namespace {

using enum FloatFormat::Top;

int bias(const FloatFormat& format) { return (1 << (format.exponent_bits - 1)) - 1; }

int lowest_exponent(const FloatFormat& format) { return (format.is_signed ? 1 : 0) - bias(format); }

std::int64_t sign_bit(const FloatFormat& format) {
  return std::int64_t{1} << (format.exponent_bits + format.mantissa_bits);
}

// Infinity's code if there is one, else NaN's, else that of the largest number.
std::int64_t overflow_code(const FloatFormat& format) {
  return sign_bit(format) - (format.top == infinity_and_nan ? 1 << format.mantissa_bits : 1);
}

// Of a finite value's magnitude, as if the exponent had no upper limit. A mantissa that rounds up
// to the next power of two carries into the exponent by itself.
std::int64_t nearest_code(const FloatFormat& format, double value) {
  const int exponent = std::max(std::ilogb(value), lowest_exponent(format));
  const double steps = std::ldexp(std::fabs(value), format.mantissa_bits - exponent);
  return (std::int64_t{exponent + bias(format) - 1} << format.mantissa_bits) + std::llrint(steps);
}

}  // namespace

double FloatFormat::decode(std::uint64_t code) const {
  const std::int64_t magnitude = static_cast<std::int64_t>(code) & (sign_bit(*this) - 1);
  double value = std::numeric_limits<double>::quiet_NaN();
  if (top == nothing || magnitude < overflow_code(*this)) {
    const int exponent = std::max(static_cast<int>(magnitude >> mantissa_bits) - bias(*this),
                                  lowest_exponent(*this));
    const std::int64_t steps =
        magnitude - (std::int64_t{exponent + bias(*this) - 1} << mantissa_bits);
    value = std::ldexp(steps, exponent - mantissa_bits);
  } else if (top == infinity_and_nan && magnitude == overflow_code(*this)) {
    value = std::numeric_limits<double>::infinity();
  }
  return (code & sign_bit(*this)) != 0 ? -value : value;
}

std::uint64_t FloatFormat::encode(double value) const {
  const std::int64_t sign = is_signed && std::signbit(value) ? sign_bit(*this) : 0;
  if (std::isnan(value) || (!is_signed && value <= 0)) {
    if (top == nothing)
      throw InputError("the data contains NaN, which the tensor's dtype cannot represent");
    return sign | overflow_code(*this) | ((1 << mantissa_bits) >> 1);
  }
  if (std::isinf(value)) return sign | overflow_code(*this);
  return sign | std::clamp<std::int64_t>(nearest_code(*this, value), 0, overflow_code(*this));
}

bool FloatFormat::holds(double value) const {
  if (std::isnan(value)) return top != nothing;
  if (std::isinf(value)) return top == infinity_and_nan;
  if (!is_signed && value <= 0) return false;
  return nearest_code(*this, value) <= overflow_code(*this) - (top == nothing ? 0 : 1);
}

const FloatFormat* float_format(DType dtype) {
  struct Row {
    DType dtype;
    FloatFormat format;
  };
  static constexpr std::array<Row, 7> kRows = {{
      {DType::f32, {8, 23, infinity_and_nan}},
      {DType::f16, {5, 10, infinity_and_nan}},
      {DType::bf16, {8, 7, infinity_and_nan}},
      {DType::f8e4m3, {4, 3, FloatFormat::Top::nan}},
      {DType::f8e5m2, {5, 2, infinity_and_nan}},
      {DType::f8e8m0, {8, 0, FloatFormat::Top::nan, false}},
      {DType::f4e2m1, {2, 1, nothing}},
  }};
  const auto* const row = std::ranges::find(kRows, dtype, &Row::dtype);
  return row == kRows.end() ? nullptr : &row->format;
}

}  // namespace stoker
