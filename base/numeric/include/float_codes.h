#pragma once

// Exact conversions to and from the floating-point formats of up to 32 bits. The library uses them,
// and so do kernels on the CPU targets, as <host/float_codes.h>. So this file includes nothing.

namespace stoker_host {

struct Format {
  int exponent_bits;
  int fraction_bits;
  unsigned largest;  // The code of the largest finite number. An overflow gives the next one.
  unsigned nan;      // What a NaN becomes.
  bool has_infinity;

  constexpr unsigned sign() const { return 1U << (exponent_bits + fraction_bits); }
};

inline constexpr Format kF32 = {8, 23, 0x7f7fffff, 0x7fffffff, true};
inline constexpr Format kF16 = {5, 10, 0x7bff, 0x7fff, true};
inline constexpr Format kBF16 = {8, 7, 0x7f7f, 0x7fff, true};
inline constexpr Format kE5M2 = {5, 2, 0x7b, 0x7f, true};
inline constexpr Format kE4M3 = {4, 3, 0x7e, 0x7f, false};
inline constexpr Format kE2M1 = {2, 1, 0x7, 0x7, false};

// The first four are in the order of cudaRoundMode. `odd` sets the last bit of an inexact result.
enum class Round { nearest_even, to_zero, up, down, nearest_away, odd };

constexpr bool rounds_outwards(Round mode, bool negative) {
  return mode == (negative ? Round::down : Round::up);
}

// A magnitude divided by two to the power of `shift`, which is from 1 to 63.
constexpr unsigned long long shift_rounding(unsigned long long magnitude, int shift, bool negative,
                                            Round mode) {
  const unsigned long long kept = magnitude >> shift;
  const unsigned long long lost = magnitude - (kept << shift);
  const unsigned long long tie = 1ULL << (shift - 1);
  if (mode == Round::nearest_even) return kept + (lost + (kept & 1) > tie);
  if (mode == Round::nearest_away) return kept + (lost >= tie);
  if (mode == Round::odd) return kept | (lost != 0);
  return kept + (lost != 0 && rounds_outwards(mode, negative));
}

// With `saturate`, whatever is too large becomes the largest finite number, even an infinity.
constexpr unsigned encode(Format format, double x, Round mode = Round::nearest_even,
                          bool saturate = false) {
  using Bits = unsigned long long;
  if (x != x) return format.nan;
  const Bits bits = __builtin_bit_cast(Bits, x);
  const bool negative = bits >> 63 != 0;
  const int biased = static_cast<int>(bits >> 52 & 0x7ff);
  const Bits significand = (bits & ((1ULL << 52) - 1)) | static_cast<Bits>(biased != 0) << 52;

  // How far the exponent is above that of the format's smallest normal number.
  const int above = biased - 1023 + (1 << (format.exponent_bits - 1)) - 2;
  const int shift = 52 - format.fraction_bits - (above < 0 ? above : 0);
  // A carry out of the fraction raises the exponent, as it should.
  Bits code = (static_cast<Bits>(above < 0 ? 0 : above) << format.fraction_bits) +
              shift_rounding(significand, shift < 63 ? shift : 63, negative, mode);
  if (code > format.largest) {
    const bool overflows = mode == Round::nearest_even || mode == Round::nearest_away ||
                           rounds_outwards(mode, negative) || biased == 0x7ff;
    code = format.largest + (overflows && !saturate);
  }
  return (negative ? format.sign() : 0) | static_cast<unsigned>(code);
}

constexpr float decode(Format format, unsigned code) {
  const int magnitude_bits = format.exponent_bits + format.fraction_bits;
  if (format.exponent_bits == 8) return __builtin_bit_cast(float, code << (31 - magnitude_bits));
  const unsigned magnitude = code & (format.sign() - 1);
  const unsigned bias_gap = 128 - (1U << (format.exponent_bits - 1));
  unsigned bits = (magnitude << (23 - format.fraction_bits)) + (bias_gap << 23);
  if (magnitude >> format.fraction_bits == 0) {
    const float unit = __builtin_bit_cast(float, (bias_gap + 1 - format.fraction_bits) << 23);
    bits = __builtin_bit_cast(unsigned, static_cast<float>(static_cast<int>(magnitude)) * unit);
  } else if (magnitude > format.largest) {
    if (!format.has_infinity || magnitude > format.largest + 1)
      return __builtin_bit_cast(float, kF32.nan);
    bits = kF32.largest + 1;
  }
  return __builtin_bit_cast(float, code >> magnitude_bits << 31 | bits);
}

}  // namespace stoker_host
