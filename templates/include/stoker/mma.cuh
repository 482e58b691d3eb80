#pragma once

// A warp's products on the tensor cores (mma.sync and ldmatrix, from sm_80 on). All 32 lanes must
// make each call.
//
// One product is d[16][8] += a[16][16] * b[8][16]^T. A register holds two neighbours along k, the
// first in its low half. With g = lane / 4 and t = 2 * (lane % 4), a lane has:
//
//   a: {a[g][t], a[g + 8][t], a[g][t + 8], a[g + 8][t + 8]}
//   b: {b[g][t], b[g][t + 8]}
//   d: {d[g][t], d[g][t + 1], d[g + 8][t], d[g + 8][t + 1]}
//
// With e4m3, k is 32 and a register holds four neighbours, so the bytes lie just as above.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <stdint.h>

#include <stoker/narrow.cuh>

#ifdef __STOKER_HOST__
#include <model/matrices.h>
#endif

namespace stoker {

template <typename A, typename B>
inline constexpr bool kSame = false;
template <typename A>
inline constexpr bool kSame<A, A> = true;

// Loads four matrices of 8 rows of 16 bytes from shared memory. Lane 8 * i + r gives the address of
// row r of matrix i, and every lane gets elements [g][t] and [g][t + 1] of it in `to[i]`; with
// kTranspose, [t][g] and [t + 1][g].
template <bool kTranspose = false>
__device__ __forceinline__ void load_matrices(uint32_t (&to)[4], const void* row) {
#ifdef __STOKER_HOST__
  stoker_host::load_matrices<4, kTranspose>(to, row);
#else
  const auto from = static_cast<uint32_t>(__cvta_generic_to_shared(row));
  if constexpr (kTranspose) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(from)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(from)
                 : "memory");
  }
#endif
}

// The reverse of load_matrices(), into dynamic shared memory (from sm_90 on).
__device__ __forceinline__ void store_matrices(void* row, const uint32_t (&from)[4]) {
#ifdef __STOKER_HOST__
  stoker_host::store_matrices(row, from);
#else
  const auto to = static_cast<uint32_t>(__cvta_generic_to_shared(row));
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to),
               "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
               : "memory");
#endif
}

// The next three load operands from 16 rows of 32 bytes in shared memory. `at(row, chunk)` is the
// address of the first (0) or second (1) 16 bytes of a row. The block is one-dimensional.

template <typename At>
__device__ __forceinline__ void load_a(uint32_t (&a)[4], At at) {
  const int lane = threadIdx.x % 32;
  load_matrices(a, at(lane % 16, lane / 16));
}

// Two b, from rows that run along k.
template <typename At>
__device__ __forceinline__ void load_b(uint32_t (&first)[2], uint32_t (&second)[2], At at) {
  const int lane = threadIdx.x % 32;
  uint32_t both[4];
  load_matrices(both, at(lane / 16 * 8 + lane % 8, lane / 8 % 2));
  first[0] = both[0], first[1] = both[1], second[0] = both[2], second[1] = both[3];
}

// Two b of 16-bit elements, from a row for each k.
template <typename At>
__device__ __forceinline__ void load_b_transposed(uint32_t (&first)[2], uint32_t (&second)[2],
                                                  At at) {
  const int lane = threadIdx.x % 32;
  uint32_t both[4];
  load_matrices<true>(both, at(lane % 16, lane / 16));
  first[0] = both[0], first[1] = both[1], second[0] = both[2], second[1] = both[3];
}

// A register of two T, rounded to nearest.
template <typename T>
__device__ __forceinline__ uint32_t pack_pair(float first, float second) {
  if constexpr (kSame<T, __half>) {
    const __half2_raw pair = __floats2half2_rn(first, second);
    return static_cast<uint32_t>(pair.y) << 16 | pair.x;
  } else {
    static_assert(kSame<T, __nv_bfloat16>);
    const __nv_bfloat162_raw pair = __floats2bfloat162_rn(first, second);
    return static_cast<uint32_t>(pair.y) << 16 | pair.x;
  }
}

// The first (0) or second (1) two of four e4m3 as two f16, which is exact.
__device__ __forceinline__ uint32_t widen_e4m3_pair(uint32_t four, int which) {
  const __half2_raw pair = decode_pair<E4M3>(four >> 16 * which);
  return static_cast<uint32_t>(pair.y) << 16 | pair.x;
}

// d[i][j] += a[i] * b[j]^T for every i and j, where T is __half, __nv_bfloat16 or __nv_fp8_e4m3. On
// the CPU a call costs one wait, so larger ones are cheaper there.
template <typename T, int kM, int kN>
__device__ __forceinline__ void mma(float (&d)[kM][kN][4], const uint32_t (&a)[kM][4],
                                    const uint32_t (&b)[kN][2]) {
  if constexpr (kSame<T, __nv_fp8_e4m3>) {
    // sm_80 has no such product, and sm_90 and sm_100 widen the operands of each one anew. Any
    // order of k will do that a and b share.
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      uint32_t wide_a[kM][4], wide_b[kN][2];
#pragma unroll
      for (int i = 0; i < kM * 4; ++i) {
        wide_a[i / 4][i % 4] = widen_e4m3_pair(a[i / 4][2 * half + i % 2], i % 4 / 2);
      }
#pragma unroll
      for (int j = 0; j < kN * 2; ++j)
        wide_b[j / 2][j % 2] = widen_e4m3_pair(b[j / 2][half], j % 2);
      mma<__half>(d, wide_a, wide_b);
    }
  } else {
    static_assert(kSame<T, __half> || kSame<T, __nv_bfloat16>);
#ifdef __STOKER_HOST__
    stoker_host::multiply_matrices<T, kM, kN>(d[0][0], a[0], b[0]);
#else
#define STOKER_MMA(type)                                                                \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                   \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"   \
               : "+f"(d[i][j][0]), "+f"(d[i][j][1]), "+f"(d[i][j][2]), "+f"(d[i][j][3]) \
               : "r"(a[i][0]), "r"(a[i][1]), "r"(a[i][2]), "r"(a[i][3]), "r"(b[j][0]),  \
                 "r"(b[j][1]))
#pragma unroll
    for (int i = 0; i < kM; ++i) {
#pragma unroll
      for (int j = 0; j < kN; ++j) {
        if constexpr (kSame<T, __half>) {
          STOKER_MMA("f16");
        } else {
          STOKER_MMA("bf16");
        }
      }
    }
#undef STOKER_MMA
#endif
  }
}

// One a with several b.
template <typename T, int kN>
__device__ __forceinline__ void mma(float (&d)[kN][4], const uint32_t (&a)[4],
                                    const uint32_t (&b)[kN][2]) {
  mma<T>(reinterpret_cast<float (&)[1][kN][4]>(d), reinterpret_cast<const uint32_t (&)[1][4]>(a),
         b);
}

}  // namespace stoker
