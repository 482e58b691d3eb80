#pragma once

#include "asc_bf16.h"
#include "asc_fp16.h"

struct alignas(2) float8_e4m3x2_t {
  float8_e4m3_t x, y;
};

struct alignas(2) float8_e5m2x2_t {
  float8_e5m2_t x, y;
};

using __asc_fp8x2_storage_t = uint16_t;
enum __asc_saturation_t { __ASC_NOSAT, __ASC_SATFINITE };
enum __asc_fp8_interpretation_t { __ASC_E4M3, __ASC_E5M2 };

inline float2 __e4m3x22float2(float8_e4m3x2_t v) { return {v.x, v.y}; }
inline float2 __e5m2x22float2(float8_e5m2x2_t v) { return {v.x, v.y}; }

inline __asc_fp8x2_storage_t __asc_cvt_float2_to_fp8x2(float2 v, __asc_saturation_t saturation,
                                                       __asc_fp8_interpretation_t kind) {
  using namespace stoker::ascend;
  const auto format = format_of(kind == __ASC_E4M3 ? Type::e4m3 : Type::e5m2);
  const auto narrow = [&](double x) {
    return encode(format, x, stoker_host::Round::nearest_even, saturation == __ASC_SATFINITE);
  };
  return narrow(v.x) | narrow(v.y) << 8;
}
