#pragma once

// The product for a few rows, which is bound by reading b. That goes from memory straight to
// registers, the block's threads divide k, and they meet once, at the end.

#include <stoker/reduce.cuh>

#include "block_product.cuh"
#include "tile.cuh"

// g++ ignores `#pragma unroll`, and keeps the sums in registers only if the loops are unrolled.
#ifdef __STOKER_HOST__
#define STOKER_UNROLL _Pragma("GCC unroll 16")
#else
#define STOKER_UNROLL _Pragma("unroll")
#endif

namespace stoker {

template <typename T, int kSize>
__device__ __forceinline__ Pack<float, kSize> to_floats(const Pack<T, kSize>& pack) {
  if constexpr (kSame<T, float>) {
    return pack;
  } else if constexpr (sizeof(T) == 1) {
    return decode<E4M3>(reinterpret_cast<const Pack<uint8_t, kSize>&>(pack));
  } else {
    return pack_cast<float>(pack);
  }
}

// Leaves this thread's part of each sum, from loads of kSize elements.
template <int kThreads, int kSize, int kTileM, int kTileN, typename O>
__device__ __forceinline__ void stream_rows(const Tile<O>& tile, float (&sums)[kTileM][kTileN]) {
  using T = typename O::T;
  // Blocks of one thread are for the CPU, whose vector unit adds four neighbours at once.
  constexpr int kChains = kThreads == 1 && kSize >= 4 && !O::kScaled ? 4 : 1;
  constexpr int kUnrolled = kSize == 1 || kTileM > 1 ? 1 : 4;
  // Past the edge, the last row is read again.
  const auto row = [&](int i) -> size_t { return min(i, tile.rows - 1); };
  const auto column = [&](int j) -> size_t { return min(j, tile.columns - 1); };

  float chains[kTileM][kTileN][kChains] = {};
#pragma unroll kUnrolled
  for (int at = threadIdx.x * kSize; at < tile.k; at += kThreads * kSize) {
    Pack<T, kSize> b[kTileN];
    Pack<float, kSize> left[kTileM];
    STOKER_UNROLL
    for (int j = 0; j < kTileN; ++j) b[j] = load_pack<kSize>(tile.b + column(j) * tile.k + at);
    STOKER_UNROLL
    for (int i = 0; i < kTileM; ++i) {
      left[i] = to_floats(load_pack<kSize>(tile.a + row(i) * tile.of_a.row + at));
    }
    STOKER_UNROLL
    for (int j = 0; j < kTileN; ++j) {
      const Pack<float, kSize> right = to_floats(b[j]);
      STOKER_UNROLL
      for (int i = 0; i < kTileM; ++i) {
        if constexpr (O::kScaled) {
          const auto scale = [&](const auto* scales) {
            return scale_value(scales[at / kScaleBlock]);
          };
          float sum = 0;
#pragma unroll
          for (int e = 0; e < kSize; ++e) sum += left[i].values[e] * right.values[e];
          chains[i][j][0] += sum * (scale(tile.a_scale_row(row(i))) *
                                    scale(tile.b_scale_row(O::kScaleRows == 1 ? column(j) : 0)));
        } else {
          STOKER_UNROLL
          for (int e = 0; e < kSize; ++e) {
            chains[i][j][e % kChains] += left[i].values[e] * right.values[e];
          }
        }
      }
    }
  }
#pragma unroll
  for (int i = 0; i < kTileM * kTileN; ++i) {
    const float* chain = chains[i / kTileN][i % kTileN];
    sums[i / kTileN][i % kTileN] =
        kChains == 1 ? chain[0] : (chain[0] + chain[1]) + (chain[2] + chain[3]);
  }
}

// `shared` has room for a tile of floats for each warp.
template <int kTileM, int kTileN, int kThreads, typename O>
__device__ __forceinline__ void multiply_streamed(const Tile<O>& tile, char* shared) {
  constexpr int kCount = kTileM * kTileN;
  constexpr int kWarps = (kThreads + kWarpSize - 1) / kWarpSize;
  float sums[kTileM][kTileN];
  if (tile.has_aligned_rows()) {
    stream_rows<kThreads, 16 / sizeof(typename O::T)>(tile, sums);
  } else {
    stream_rows<kThreads, 1>(tile, sums);
  }

  float* of_warps = reinterpret_cast<float*>(shared);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const float sum = warp_sum<kThreads == 1 ? 1 : kWarpSize>(sums[i / kTileN][i % kTileN]);
    if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize * kCount + i] = sum;
  }
  if constexpr (kThreads > 1) __syncthreads();
  for (int i = threadIdx.x; i < kCount; i += kThreads) {
    float sum = of_warps[i];
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp) sum += of_warps[warp * kCount + i];
    if (i % kTileN < tile.columns && tile.stores(i / kTileN)) {
      tile.d[i / kTileN * tile.of_d.row + i % kTileN] = static_cast<typename O::Out>(sum);
    }
  }
}

}  // namespace stoker
