#pragma once

// The formats of 8 and 4 bits, for CUDA and Ascend C alike. Kernels keep such numbers as bytes and
// name the format by one of these, because not every chip or toolkit has a type for it.

namespace stoker {

template <int kExponent, int kFraction, unsigned kLastCode, int kLastValue>
struct Minifloat {
  static constexpr int kFractionBits = kFraction;
  static constexpr int kBits = 1 + kExponent + kFraction;
  static constexpr int kBias = (1 << (kExponent - 1)) - 1;
  static constexpr bool kHasNan = kBits == 8;
  // The largest finite number.
  static constexpr unsigned kLargestCode = kLastCode;
  static constexpr float kLargest = kLastValue;
  // A code whose fields are moved into those of an f16 gives its value divided by this.
  static constexpr int kHalfShift = 10 - kFraction;
  static constexpr float kHalfFactor = 1 << (15 - kBias);
};

using E4M3 = Minifloat<4, 3, 0x7e, 448>;
using E5M2 = Minifloat<5, 2, 0x7b, 57344>;
using E2M1 = Minifloat<2, 1, 0x7, 6>;  // Two to a byte, the first in the low bits.

// A block's scale is worked out from no less than this, so that it has a reciprocal.
constexpr float kLeastBlockMaximum = 1e-4F;

}  // namespace stoker
