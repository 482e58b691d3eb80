#pragma once

#include <stoker/dtypes.cuh>
#include <stoker/pack.cuh>
#include <stoker/reduce.cuh>

namespace stoker {

template <int kSize, int kDim, typename T>
__device__ __forceinline__ float dot(const float (&query)[kDim], const T* key) {
  float sums[kSize] = {};
#pragma unroll 8
  for (int column = 0; column < kDim; column += kSize) {
    const Pack<T, kSize> pack = load_pack<kSize>(key + column);
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      sums[i] += query[column + i] * static_cast<float>(pack.values[i]);
  }
#pragma unroll
  for (int i = 1; i < kSize; ++i) sums[0] += sums[i];
  return sums[0];
}

}  // namespace stoker

// One block for each query. Its warps take turns at 32 keys, each with an online softmax of its
// own: a lane scores one key, and then gathers its columns of all 32 values.
template <typename T, int kDim, int kWarps>
__global__ void __launch_bounds__(kWarps * 32, 1)
    attention(const T* q, const T* __restrict__ k, const T* __restrict__ v,
              const int32_t* positions, T* y, float scale, uint32_t, uint32_t heads,
              uint32_t kv_heads, uint32_t context) {
  using namespace stoker;
  constexpr int kSize = 16 / sizeof(T);
  constexpr int kColumns = (kDim + kWarpSize - 1) / kWarpSize;
  constexpr float kLowest = -3e38F;  // Finite, so that a difference of two is no NaN.
  __shared__ float query[kDim], weights[kWarps][kWarpSize], partial[kWarps][kDim];
  __shared__ float tops[kWarps], totals[kWarps];

  const int warp = threadIdx.x / kWarpSize, lane = threadIdx.x % kWarpSize;
  const uint64_t start = (uint64_t{blockIdx.x} * heads + blockIdx.y) * kDim;
  const uint64_t pitch = uint64_t{kv_heads} * kDim;
  const uint32_t head_start = blockIdx.y / (heads / kv_heads) * kDim;
  const int32_t position = positions[blockIdx.x];
  const uint32_t keys = position < 0 ? 0 : min(position + 1U, context);
  const bool is_aligned = aligned_for<Pack<T, kSize>>(k);
  if (scale == 0) scale = rsqrtf(kDim);
  for (int column = threadIdx.x; column < kDim; column += kWarps * kWarpSize) {
    query[column] = static_cast<float>(q[start + column]) * scale;
  }
  __syncthreads();

  float top = kLowest, total = 0, sums[kColumns] = {};
  for (uint32_t first = warp * kWarpSize; first < keys; first += kWarps * kWarpSize) {
    const int count = min(keys - first, static_cast<uint32_t>(kWarpSize));
    const uint64_t tile = first * pitch + head_start;
    float score = kLowest;
    if (lane < count) {
      const T* key = k + tile + lane * pitch;
      score = is_aligned ? dot<kSize>(query, key) : dot<1>(query, key);
    }
    const float new_top = fmaxf(top, warp_max(score));
    const float decay = expf(top - new_top);
    const float weight = lane < count ? expf(score - new_top) : 0;
    top = new_top;
    total = total * decay + weight;
    weights[warp][lane] = weight;
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kColumns; ++i) sums[i] *= decay;
#pragma unroll 4
    for (int key = 0; key < count; ++key) {
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        const int column = i * kWarpSize + lane;
        if (column >= kDim) continue;
        sums[i] += weights[warp][key] * static_cast<float>(v[tile + key * pitch + column]);
      }
    }
    __syncwarp();
  }

  total = warp_sum(total);
  if (lane == 0) tops[warp] = top, totals[warp] = total;
#pragma unroll
  for (int i = 0; i < kColumns; ++i) {
    if (i * kWarpSize + lane < kDim) partial[warp][i * kWarpSize + lane] = sums[i];
  }
  __syncthreads();
  for (int other = 0; other < kWarps; ++other) top = fmaxf(top, tops[other]);
  for (int column = threadIdx.x; column < kDim; column += kWarps * kWarpSize) {
    float above = 0, below = 0;
    for (int other = 0; other < kWarps; ++other) {
      const float share = expf(tops[other] - top);
      above += share * partial[other][column];
      below += share * totals[other];
    }
    y[start + column] = static_cast<T>(keys == 0 ? 0 : above / below);
  }
}
