#pragma once

// Conversions to and from E4M3, E5M2, E2M1 and e8m0. They round to nearest, ties to even, and
// saturate. A NaN stays one, except in E2M1, where it becomes 6 of either sign.
//
// Where a GPU has no instruction for one, NVIDIA's headers go through double and many branches. The
// arithmetic here takes its place, and is what runs on the CPU.

#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <stdint.h>

#include <stoker/minifloat.hpp>
#include <stoker/pack.cuh>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
#define STOKER_CONVERTS_FP8 1
#endif
#if defined(__CUDA_ARCH_FAMILY_SPECIFIC__) && __CUDA_ARCH__ >= 1000
#define STOKER_CONVERTS_FP4 1
#include <cuda_fp4.h>
#endif

namespace stoker {

template <typename Format>
__device__ __forceinline__ unsigned encode(float value) {
  const float magnitude = fminf(fabsf(value), Format::kLargest);
  const unsigned sign = __float_as_uint(value) >> 31 << (Format::kBits - 1);
  if constexpr (Format::kHasNan) {
    constexpr int kDropped = 23 - Format::kFractionBits;
    constexpr unsigned kLeastExponent = (128 - Format::kBias) << 23;
    const unsigned exponent = max(__float_as_uint(magnitude) & 0x7f800000U, kLeastExponent);
    // Adding a power of two whose last bit is worth one step of the format does the rounding.
    const unsigned power = exponent + (kDropped << 23);
    const unsigned steps = __float_as_uint(magnitude + __uint_as_float(power)) - power;
    return value != value ? 0x7f : sign | (steps + ((exponent - kLeastExponent) >> kDropped));
  } else {
    // The code is the least of three straight lines, and past 2^23 a float is a whole number.
    constexpr float kWhole = 0x1p23F;
    const float code = fminf(fminf(magnitude * 2 + kWhole, magnitude + (kWhole + 2)),
                             magnitude * 0.5F + (kWhole + 4));
    return sign | (__float_as_uint(code) & 7);
  }
}

// The first goes in the low bits.
template <typename Format>
__device__ __forceinline__ unsigned encode_pair(float first, float second) {
#ifdef STOKER_CONVERTS_FP8
  if constexpr (Format::kBits == 8) {
    return __nv_cvt_float2_to_fp8x2({first, second}, __NV_SATFINITE,
                                    Format::kFractionBits == 3 ? __NV_E4M3 : __NV_E5M2);
  }
#endif
#ifdef STOKER_CONVERTS_FP4
  if constexpr (Format::kBits == 4) {
    return __nv_cvt_float2_to_fp4x2({first, second}, __NV_E2M1, cudaRoundNearest);
  }
#endif
  return encode<Format>(first) | encode<Format>(second) << Format::kBits;
}

// The two codes in the lowest bits. Other bits are ignored. An f16 holds every value exactly.
template <typename Format>
__device__ __forceinline__ __half2 decode_pair(unsigned codes) {
#ifdef STOKER_CONVERTS_FP8
  if constexpr (Format::kBits == 8) {
    return __nv_cvt_fp8x2_to_halfraw2(static_cast<uint16_t>(codes),
                                      Format::kFractionBits == 3 ? __NV_E4M3 : __NV_E5M2);
  }
#endif
#ifdef STOKER_CONVERTS_FP4
  if constexpr (Format::kBits == 4) {
    return __nv_cvt_fp4x2_to_halfraw2(static_cast<uint8_t>(codes), __NV_E2M1);
  }
#endif
  constexpr unsigned kCode = (1U << Format::kBits) - 1;
  constexpr unsigned kBoth = 0x10001;
  const unsigned spread = (codes & kCode) | (codes >> Format::kBits & kCode) << 16;
  const unsigned magnitudes = spread & (kCode / 2 * kBoth);
  unsigned bits = (spread ^ magnitudes) << (16 - Format::kBits) | magnitudes << Format::kHalfShift;
  // Only the NaN of E4M3 carries into the eighth bit, which then completes the exponent.
  if constexpr (Format::kFractionBits == 3) bits |= ((magnitudes + kBoth) & (0x80 * kBoth)) << 7;
  const __half2_raw raw{static_cast<uint16_t>(bits), static_cast<uint16_t>(bits >> 16)};
  return __hmul2(__half2(raw), __float2half2_rn(Format::kHalfFactor));
}

template <typename Format>
__device__ __forceinline__ float decode(unsigned code) {
  return __low2float(decode_pair<Format>(code));
}

// The bytes that hold kSize numbers.
template <typename Format, int kSize>
using Codes = Pack<uint8_t, kSize * Format::kBits / 8>;

// kSize is even, or 1 for a format of 8 bits.
template <typename Format, int kSize>
__device__ __forceinline__ Codes<Format, kSize> encode(const Pack<float, kSize>& pack) {
  constexpr int kBytes = sizeof(Codes<Format, kSize>);
  unsigned words[(kBytes + 3) / 4] = {};
#pragma unroll
  for (int i = 0; i < kSize; i += 2) {
    const unsigned pair = encode_pair<Format>(pack.values[i], pack.values[(i + 1) % kSize]);
    words[i * Format::kBits / 32] |= pair << (i * Format::kBits % 32);
  }
  Codes<Format, kSize> codes;
  memcpy(&codes, words, kBytes);
  return codes;
}

template <typename Format, int kBytes>
__device__ __forceinline__ Pack<float, kBytes * 8 / Format::kBits> decode(
    const Pack<uint8_t, kBytes>& codes) {
  constexpr int kSize = kBytes * 8 / Format::kBits;
  unsigned words[(kBytes + 3) / 4] = {};
  memcpy(words, &codes, kBytes);
  Pack<float, kSize> pack;
#pragma unroll
  for (int i = 0; i < kSize; i += 2) {
    const float2 pair = __half22float2(
        decode_pair<Format>(words[i * Format::kBits / 32] >> (i * Format::kBits % 32)));
    pack.values[i] = pair.x;
    if constexpr (kSize > 1) pack.values[i + 1] = pair.y;
  }
  return pack;
}

// The code of the first power of two that is at least `value`, which is not below 2^-126. Past
// 2^127, and for a NaN, it is e8m0's NaN.
__device__ __forceinline__ unsigned encode_e8m0(float value) {
  return (min(__float_as_uint(value), 0x7f800000U) + 0x7fffff) >> 23;
}

__device__ __forceinline__ float decode_e8m0(unsigned code) {
  return __uint_as_float(code << 23 | (code == 0 || code == 255 ? 0x400000 : 0));
}

}  // namespace stoker
