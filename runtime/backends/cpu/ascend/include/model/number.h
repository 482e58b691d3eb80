#pragma once

// The floating-point formats of the chips, for kernels' scalar code and for the library alike.

#include <stdint.h>

#include <stoker/ascend_chips.hpp>

namespace stoker::ascend {

struct Format {
  int exponent_bits;
  int fraction_bits;
  bool has_infinity;  // Without, the top exponent holds numbers too, and only all ones is NaN.

  constexpr uint32_t sign() const { return 1U << (exponent_bits + fraction_bits); }
  constexpr uint32_t nan() const { return sign() - 1; }
  constexpr uint32_t overflow() const {
    return has_infinity ? sign() - (1U << fraction_bits) : nan();
  }
  constexpr int min_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
};

// `type` is f16, bf16, e4m3, e5m2 or f32.
constexpr Format format_of(Type type) {
  if (type == Type::f16) return {5, 10, true};
  if (type == Type::bf16) return {8, 7, true};
  if (type == Type::e4m3) return {4, 3, false};
  if (type == Type::e5m2) return {5, 2, true};
  return {8, 23, true};
}

// A magnitude divided by two to the power of `shift`, which is from 1 to 63.
constexpr uint64_t shift_rounding(uint64_t magnitude, int shift, bool negative, Rounding mode) {
  const uint64_t kept = magnitude >> shift;
  const uint64_t lost = magnitude - (kept << shift);
  const uint64_t tie = uint64_t{1} << (shift - 1);
  if (lost == 0 || mode == Rounding::trunc) return kept;
  if (mode == Rounding::floor) return kept + negative;
  if (mode == Rounding::ceil) return kept + !negative;
  if (mode == Rounding::round) return kept + (lost >= tie);
  if (mode == Rounding::odd) return kept | 1;
  return kept + (lost + (kept & 1) > tie);
}

constexpr uint32_t encode(double value, Format format, Rounding mode = Rounding::rint) {
  const auto bits = __builtin_bit_cast(uint64_t, value);
  const bool negative = bits >> 63 != 0;
  const uint32_t sign = negative ? format.sign() : 0;
  const int exponent = static_cast<int>(bits >> 52 & 0x7ff) - 1023;
  const uint64_t fraction = bits & ((uint64_t{1} << 52) - 1);
  if (exponent == 1024) return fraction != 0 ? format.nan() : sign | format.overflow();
  if (value == 0) return sign;

  const int above = exponent - format.min_exponent();
  const int shift = 52 - format.fraction_bits - (above < 0 ? above : 0);
  // A carry out of the fraction raises the exponent, as it should.
  const uint64_t magnitude =
      (static_cast<uint64_t>(above < 0 ? 0 : above) << format.fraction_bits) +
      shift_rounding(fraction | uint64_t{1} << 52, shift > 63 ? 63 : shift, negative, mode);
  if (magnitude < format.overflow()) return sign | static_cast<uint32_t>(magnitude);
  const bool inwards = mode == Rounding::trunc || mode == Rounding::odd ||
                       mode == (negative ? Rounding::ceil : Rounding::floor);
  return sign | (format.overflow() - inwards);
}

constexpr double decode(uint32_t bits, Format format) {
  const uint32_t magnitude = bits & format.nan();
  const double sign = (bits & format.sign()) != 0 ? -1 : 1;
  if (magnitude >= format.overflow()) {
    return format.has_infinity && magnitude == format.overflow() ? sign * __builtin_inf()
                                                                 : __builtin_nan("");
  }
  const uint32_t field = magnitude >> format.fraction_bits;
  const uint32_t above = field == 0 ? 0 : field - 1;
  const uint64_t scale = above + (1023 + format.min_exponent() - format.fraction_bits);
  return sign * (magnitude - (above << format.fraction_bits)) *
         __builtin_bit_cast(double, scale << 52);
}

// The nearest value that is not infinite in the format. A NaN stays one.
constexpr double saturate(double value, Format format) {
  const double largest = decode(format.overflow() - 1, format);
  return value > largest ? largest : value < -largest ? -largest : value;
}

}  // namespace stoker::ascend
