#pragma once

#include <cstdint>

#include <stoker/dtype.hpp>

namespace stoker {

// How a floating-point dtype lays out its bits.
struct FloatFormat {
  // What the codes above the largest finite number stand for.
  enum class Top { infinity_and_nan, nan, nothing };

  int exponent_bits;
  int mantissa_bits;
  Top top;
  // e8m0 is powers of two alone: it has no sign, no zero and no subnormals.
  bool is_signed = true;

  double decode(std::uint64_t code) const;
  // Rounds to the nearest, ties to even. What is too large becomes infinity, else NaN, else the
  // largest number. Throws InputError for a NaN where the format has none.
  std::uint64_t encode(double value) const;
  // Whether encode() keeps the value's kind: a NaN, an infinity, or a number within the range.
  bool holds(double value) const;
};

// Null for integers and bool.
const FloatFormat* float_format(DType dtype);

}  // namespace stoker
