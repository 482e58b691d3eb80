#pragma once

#include "streamed.cuh"
#include "tiled.cuh"

namespace stoker {

template <int kTileM, int kTileN, int kThreads, int kStages, bool kWgmma, typename O>
__device__ __forceinline__ void multiply_tile(const Tile<O>& tile) {
  extern __shared__ __align__(1024) char gemm_shared[];
  if constexpr (kTileM < 16) {
    multiply_streamed<kTileM, kTileN, kThreads>(tile, gemm_shared);
  } else {
    TiledProduct<O, kTileM, kTileN, kThreads, kStages, kWgmma>(tile, gemm_shared).run();
  }
}

}  // namespace stoker

// d[m][n] = a[m][k] * b[n][k]^T, with a block for each tile of d. A kK of 0 gives the general
// kernel, which goes by `k`.
template <typename T, typename Out, typename Scale, int kScaleRows, int kK, int kTileM, int kTileN,
          int kThreads, int kStages, bool kWgmma>
__global__ void __launch_bounds__(kThreads, 1)
    gemm(const T* __restrict__ a, const T* __restrict__ b, const Scale* __restrict__ a_scales,
         const Scale* __restrict__ b_scales, Out* __restrict__ d, void* /*workspace*/, unsigned m,
         unsigned n, unsigned k) {
  using namespace stoker;
  const Operands<T, Out, Scale, kScaleRows> all{
      a, b, a_scales, b_scales, d, static_cast<int>(n), kK != 0 ? kK : static_cast<int>(k)};
  multiply_tile<kTileM, kTileN, kThreads, kStages, kWgmma>(
      find_tile<Groups::none, kTileM, kTileN>(all, m, nullptr, 1, m));
}
