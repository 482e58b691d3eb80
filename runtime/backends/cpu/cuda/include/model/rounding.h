#pragma once

// Exact conversions to and from the floating-point formats of up to 32 bits.

#include "language.h"

enum cudaRoundMode { cudaRoundNearest, cudaRoundZero, cudaRoundPosInf, cudaRoundMinInf };

// Calls `define(suffix, mode, ...)` for each rounding mode.
#define STOKER_HOST_EACH_MODE(define, ...)                                           \
  define(_rn, cudaRoundNearest, __VA_ARGS__) define(_rz, cudaRoundZero, __VA_ARGS__) \
      define(_ru, cudaRoundPosInf, __VA_ARGS__) define(_rd, cudaRoundMinInf, __VA_ARGS__)

namespace stoker_host {

struct Format {
  int exponent_bits;
  int fraction_bits;
  unsigned largest;  // The code of the largest finite number. An overflow gives the next one.
  unsigned nan;      // What a NaN becomes.
  bool has_infinity;
};

inline constexpr Format kF32 = {8, 23, 0x7f7fffff, 0x7fffffff, true};
inline constexpr Format kF16 = {5, 10, 0x7bff, 0x7fff, true};
inline constexpr Format kBF16 = {8, 7, 0x7f7f, 0x7fff, true};
inline constexpr Format kE5M2 = {5, 2, 0x7b, 0x7f, true};
inline constexpr Format kE4M3 = {4, 3, 0x7e, 0x7f, false};
inline constexpr Format kE2M1 = {2, 1, 0x7, 0x7, false};

inline unsigned encode(Format format, double x, cudaRoundMode mode = cudaRoundNearest,
                       bool saturate = false) {
  using Bits = unsigned long long;
  if (x != x) return format.nan;
  const Bits bits = __builtin_bit_cast(Bits, x);
  const bool negative = bits >> 63;
  const int biased = bits >> 52 & 0x7ff;
  const Bits significand = (bits & ((1ULL << 52) - 1)) | static_cast<Bits>(biased != 0) << 52;

  // How far the exponent is above that of the format's smallest normal number.
  const int above = biased - 1023 + (1 << (format.exponent_bits - 1)) - 2;
  const int dropped = 52 - format.fraction_bits + (above < -24 ? 24 : above < 0 ? -above : 0);
  const int shift = dropped < 60 ? dropped : 60;
  const bool outwards = mode == (negative ? cudaRoundMinInf : cudaRoundPosInf);
  const Bits carry = mode == cudaRoundNearest
                         ? (1ULL << (shift - 1)) - 1 + (significand >> shift & 1)
                     : outwards ? (1ULL << shift) - 1
                                : 0;
  const Bits kept = above < -24 ? outwards && significand != 0 : (significand + carry) >> shift;
  Bits code = (static_cast<Bits>(above < 0 ? 0 : above) << format.fraction_bits) + kept;
  if (code > format.largest) {
    const bool overflows = mode == cudaRoundNearest || outwards || biased == 0x7ff;
    code = format.largest + (overflows && !saturate);
  }
  return static_cast<unsigned>(negative) << (format.exponent_bits + format.fraction_bits) | code;
}

inline float decode(Format format, unsigned code) {
  const int magnitude_bits = format.exponent_bits + format.fraction_bits;
  if (format.exponent_bits == 8) return __builtin_bit_cast(float, code << (31 - magnitude_bits));
  const unsigned magnitude = code & ((1U << magnitude_bits) - 1);
  const unsigned bias_gap = 128 - (1U << (format.exponent_bits - 1));
  unsigned bits = (magnitude << (23 - format.fraction_bits)) + (bias_gap << 23);
  if (magnitude >> format.fraction_bits == 0) {
    const float unit = __builtin_bit_cast(float, (bias_gap + 1 - format.fraction_bits) << 23);
    bits = __builtin_bit_cast(unsigned, static_cast<int>(magnitude) * unit);
  } else if (magnitude > format.largest) {
    if (!format.has_infinity || magnitude > format.largest + 1)
      return __builtin_bit_cast(float, kF32.nan);
    bits = kF32.largest + 1;
  }
  return __builtin_bit_cast(float, code >> magnitude_bits << 31 | bits);
}

// The next three are rounded to odd: a result that is not exact has its last bit set. Rounding such
// a double to a narrower format gives what rounding the exact value would.

inline double odd_double(unsigned long long x) {
  return x >> 53 == 0 ? x : (x & ~0x7ffULL) | ((x & 0x7ff) != 0 ? 0x800 : 0);
}

template <typename T>
double odd_double(T x) {
  if constexpr (kIsInteger<T> && sizeof(T) == 8) {
    const unsigned long long bits = x;
    return x < T() ? -odd_double(-bits) : odd_double(bits);
  } else {
    return x;
  }
}

inline double odd_sum(double a, double b, cudaRoundMode mode = cudaRoundNearest) {
  const double sum = a + b;
  if (sum == 0 && mode == cudaRoundMinInf) return -(-a - b);
  const double part = sum - a;
  const double error = (a - (sum - part)) + (b - part);
  if (error == 0 || error != error) return sum;
  const auto bits = __builtin_bit_cast(unsigned long long, sum);
  return __builtin_bit_cast(double, (bits - ((error < 0) != (sum < 0))) | 1);
}

inline double round_to_integer(double x, cudaRoundMode mode) {
  return mode == cudaRoundNearest  ? __builtin_rint(x)
         : mode == cudaRoundPosInf ? __builtin_ceil(x)
         : mode == cudaRoundMinInf ? __builtin_floor(x)
                                   : x;
}

// Saturates. A NaN gives zero, or if the source or the result is wide, only the top bit.
template <typename T>
T to_integer(double x, cudaRoundMode mode = cudaRoundZero, bool from_double = false) {
  constexpr T top = static_cast<T>(1ULL << (8 * sizeof(T) - 1));
  constexpr T lowest = top < T() ? top : T();
  constexpr T highest = static_cast<T>(~lowest);
  if (x != x) return from_double || sizeof(T) == 8 ? top : T();
  x = round_to_integer(x, mode);
  return x <= static_cast<double>(lowest)    ? lowest
         : x >= static_cast<double>(highest) ? highest
                                             : static_cast<T>(x);
}

inline float to_float(double x, cudaRoundMode mode) {
  return mode == cudaRoundNearest ? static_cast<float>(x) : decode(kF32, encode(kF32, x, mode));
}

inline float float_sum(float a, float b, cudaRoundMode mode) {
  return mode == cudaRoundNearest ? a + b : to_float(odd_sum(a, b, mode), mode);
}

// As a device orders them: a NaN loses, and -0 is below +0.
template <typename T>
T larger(T a, T b) {
  return a > b || b != b ? a : a == b && __builtin_signbit(b) ? a : b;
}
template <typename T>
T smaller(T a, T b) {
  return a < b || b != b ? a : a == b && __builtin_signbit(a) ? a : b;
}

}  // namespace stoker_host
