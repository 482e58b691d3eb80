#pragma once

#include "model/minifloat.h"

using __nv_fp8_storage_t = unsigned char;
using __nv_fp8x2_storage_t = unsigned short;
using __nv_fp8x4_storage_t = unsigned;

enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

inline __nv_fp8_storage_t __nv_cvt_double_to_fp8(double x, __nv_saturation_t saturation,
                                                 __nv_fp8_interpretation_t format) {
  using namespace stoker_host;
  return encode(format == __NV_E4M3 ? kE4M3 : kE5M2, x, cudaRoundNearest,
                saturation == __NV_SATFINITE);
}
STOKER_HOST_NARROWINGS(fp8, __nv_fp8, 8, __nv_saturation_t, __nv_fp8_interpretation_t, bfloat16raw2)

inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t x, __nv_fp8_interpretation_t format) {
  using namespace stoker_host;
  return __half(decode(format == __NV_E4M3 ? kE4M3 : kE5M2, x));
}
inline __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t x,
                                              __nv_fp8_interpretation_t format) {
  return {__nv_cvt_fp8_to_halfraw(x, format).x, __nv_cvt_fp8_to_halfraw(x >> 8, format).x};
}

// e8m0 is a power of two from 2^-127 up, with no sign and no zero. 255 is its NaN.
inline __nv_fp8_storage_t __nv_cvt_double_to_e8m0(double x, __nv_saturation_t saturation,
                                                  cudaRoundMode mode) {
  if (mode != cudaRoundZero && mode != cudaRoundPosInf) {
    stoker_host::fail("e8m0 is rounded with cudaRoundZero or cudaRoundPosInf", nullptr, 0);
  }
  if (x != x) return 255;
  const long long bits = __double_as_longlong(fabs(x));
  const int code = (bits >> 52) - 1023 + 127 + (mode == cudaRoundPosInf && bits % (1LL << 52) != 0);
  return min(max(code, 0), saturation == __NV_SATFINITE ? 254 : 255);
}
STOKER_HOST_NARROWINGS(e8m0, __nv_fp8, 8, __nv_saturation_t, cudaRoundMode, bfloat162raw)

inline __nv_bfloat16_raw __nv_cvt_e8m0_to_bf16raw(__nv_fp8_storage_t x) {
  return {static_cast<unsigned short>(x == 255 ? stoker_host::kBF16.nan : x == 0 ? 0x40 : x << 7)};
}
inline __nv_bfloat162_raw __nv_cvt_e8m0x2_to_bf162raw(__nv_fp8x2_storage_t x) {
  return {__nv_cvt_e8m0_to_bf16raw(x).x, __nv_cvt_e8m0_to_bf16raw(x >> 8).x};
}

namespace stoker_host {
struct E8M0Codec {
  static constexpr int kBits = 8;
  static unsigned encode(double x) {
    return __nv_cvt_double_to_e8m0(x, __NV_SATFINITE, cudaRoundPosInf);
  }
  static float decode(unsigned code) { return __nv_bfloat16(__nv_cvt_e8m0_to_bf16raw(code)); }
};
}  // namespace stoker_host

STOKER_HOST_MINIFLOATS(__nv_fp8, e4m3, stoker_host::SaturatingCodec<stoker_host::kE4M3>)
STOKER_HOST_MINIFLOATS(__nv_fp8, e5m2, stoker_host::SaturatingCodec<stoker_host::kE5M2>)
STOKER_HOST_MINIFLOATS(__nv_fp8, e8m0, stoker_host::E8M0Codec)
