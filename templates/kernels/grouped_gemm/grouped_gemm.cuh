#pragma once

#include "gemm.cuh"

// As gemm, where each row of `a` takes the b of its group. Rows of no group are not written.
template <bool kMasked, typename T, typename Out, typename Scale, int kScaleRows, int kK,
          int kTileM, int kTileN, int kThreads, int kStages, bool kWgmma>
__global__ void __launch_bounds__(kThreads, 1)
    grouped_gemm(const T* __restrict__ a, const T* __restrict__ b,
                 const Scale* __restrict__ a_scales, const Scale* __restrict__ b_scales,
                 const int* __restrict__ layout, Out* __restrict__ d, void* /*workspace*/,
                 unsigned m, unsigned n, unsigned k, unsigned groups, unsigned alignment) {
  using namespace stoker;
  constexpr Groups kGroups = kMasked ? Groups::masked : Groups::contiguous;
  const Operands<T, Out, Scale, kScaleRows> all{
      a, b, a_scales, b_scales, d, static_cast<int>(n), kK != 0 ? kK : static_cast<int>(k)};
  const auto tile =
      find_tile<kGroups, kTileM, kTileN>(all, m, layout, groups, kMasked ? m / groups : alignment);
  if (tile.rows > 0) multiply_tile<kTileM, kTileN, kThreads, kStages, kWgmma>(tile);
}
