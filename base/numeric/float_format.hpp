#pragma once

#include <cstdint>

#include <stoker/dtype.hpp>

#include "base/numeric/include/float_codes.h"

namespace stoker {

// How a floating-point dtype's numbers are stored, with the special cases as NumPy has them.
struct FloatFormat : stoker_host::Format {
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
