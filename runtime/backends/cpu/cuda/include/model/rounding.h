#pragma once

// CUDA's rounding modes, and arithmetic that is rounded exactly once in each of them.

#include <host/float_codes.h>

#include "language.h"

enum cudaRoundMode { cudaRoundNearest, cudaRoundZero, cudaRoundPosInf, cudaRoundMinInf };

// Calls `define(suffix, mode, ...)` for each rounding mode.
#define STOKER_HOST_EACH_MODE(define, ...)                                           \
  define(_rn, cudaRoundNearest, __VA_ARGS__) define(_rz, cudaRoundZero, __VA_ARGS__) \
      define(_ru, cudaRoundPosInf, __VA_ARGS__) define(_rd, cudaRoundMinInf, __VA_ARGS__)

namespace stoker_host {

inline unsigned encode(Format format, double x, cudaRoundMode mode, bool saturate = false) {
  return encode(format, x, static_cast<Round>(mode), saturate);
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
