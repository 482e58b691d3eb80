#pragma once

#include "cuda_fp8.h"

using __nv_fp4_storage_t = unsigned char;
using __nv_fp4x2_storage_t = unsigned char;
using __nv_fp4x4_storage_t = unsigned short;

enum __nv_fp4_interpretation_t { __NV_E2M1 };

inline __nv_fp4_storage_t __nv_cvt_double_to_fp4(double x, __nv_fp4_interpretation_t /*format*/,
                                                 cudaRoundMode mode) {
  if (mode != cudaRoundNearest && mode != cudaRoundZero) {
    stoker_host::fail("e2m1 is rounded with cudaRoundNearest or cudaRoundZero", nullptr, 0);
  }
  return stoker_host::encode(stoker_host::kE2M1, x, mode, true);
}
STOKER_HOST_NARROWINGS(fp4, __nv_fp4, 4, __nv_fp4_interpretation_t, cudaRoundMode, bfloat16raw2)

inline __half_raw __nv_cvt_fp4_to_halfraw(__nv_fp4_storage_t x, __nv_fp4_interpretation_t) {
  return __half(stoker_host::decode(stoker_host::kE2M1, x & 0xf));
}
inline __half2_raw __nv_cvt_fp4x2_to_halfraw2(__nv_fp4x2_storage_t x,
                                              __nv_fp4_interpretation_t format) {
  return {__nv_cvt_fp4_to_halfraw(x, format).x, __nv_cvt_fp4_to_halfraw(x >> 4, format).x};
}

STOKER_HOST_MINIFLOATS(__nv_fp4, e2m1, stoker_host::SaturatingCodec<stoker_host::kE2M1>)
