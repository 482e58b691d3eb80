#pragma once

#include "asc_simt.h"

struct alignas(4) bfloat16x2_t {
  bfloat16_t x, y;
};

inline bfloat16x2_t make_bfloat162(bfloat16_t x, bfloat16_t y) { return {x, y}; }
inline float __bfloat162float(bfloat16_t x) { return x; }
inline bfloat16_t __float2bfloat16(float x) { return x; }
inline bfloat16_t __float2bfloat16_rn(float x) { return x; }
inline float2 __bfloat1622float2(bfloat16x2_t v) { return {v.x, v.y}; }
inline bfloat16x2_t __float22bfloat162_rn(float2 v) { return {v.x, v.y}; }
