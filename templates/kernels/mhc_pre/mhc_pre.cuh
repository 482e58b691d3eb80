#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/dependent_launch.cuh>
#include <stoker/pack.cuh>
#include <stoker/reduce.cuh>

#include "stream_weights.hpp"

namespace stoker {

// The columns of the joined streams that one block projects. It does not depend on the number of
// tokens, and so neither does a token's result.
inline constexpr unsigned kProjectedCols = 512;

}  // namespace stoker

// Leaves each token's projections and its sum of squares, over one run of columns. Four lanes share
// a token or two. The eight such teams of a warp read the same weights, which is one load.
template <typename T, int kStreams>
__global__ void __launch_bounds__(128)
    mhc_project(const T* residual, const float* w, float* partials, unsigned tokens,
                unsigned hidden) {
  using namespace stoker;
  constexpr int kCount = StreamWeights<kStreams>::kCount;
  constexpr int kSize = 16 / sizeof(T);
  constexpr int kLanes = 4;
  constexpr int kTokens = kStreams <= 4 ? 2 : 1;
  follow_predecessor();
  const unsigned width = kStreams * hidden;
  const auto first_of = [](unsigned thread) {
    return (uint64_t{blockIdx.x} * blockDim.x + thread) / kLanes * kTokens;
  };
  if (first_of(threadIdx.x / kWarpSize * kWarpSize) >= tokens) return;
  const uint64_t first = first_of(threadIdx.x);

  float sums[kTokens][kCount + 1] = {};
  const unsigned end = first < tokens ? min(width, (blockIdx.y + 1) * kProjectedCols) : 0;
  for (unsigned col = blockIdx.y * kProjectedCols + threadIdx.x % kLanes * kSize; col < end;
       col += kLanes * kSize) {
    Pack<float, kSize> x[kTokens];
#pragma unroll
    for (int t = 0; t < kTokens; ++t) {
      const uint64_t token = first + t < tokens ? first + t : first;
      x[t] = pack_cast<float>(load_pack<kSize>(residual + token * width + col));
      add_dot(sums[t][kCount], x[t], x[t]);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const auto weights = load_pack<kSize>(w + (i * width + col));
#pragma unroll
      for (int t = 0; t < kTokens; ++t) add_dot(sums[t][i], x[t], weights);
    }
  }
#pragma unroll
  for (int t = 0; t < kTokens; ++t) {
    const uint64_t place = ((first + t) * gridDim.y + blockIdx.y) * (kCount + 1);
#pragma unroll
    for (int i = 0; i <= kCount; ++i) {
      const float sum = warp_sum<kLanes>(sums[t][i]);
      if (first + t < tokens && threadIdx.x % kLanes == i % kLanes) partials[place + i] = sum;
    }
  }
}

// One block for each token. Its last warp normalizes the mix while the others sum the streams.
template <typename T, int kStreams>
__global__ void __launch_bounds__(256)
    mhc_mix(const T* residual, float* partials, const float* gains, const float* bias, T* y,
            float* post, float* mix, float norm_eps, float eps, float post_factor, unsigned rounds,
            unsigned hidden) {
  using namespace stoker;
  using Weights = StreamWeights<kStreams>;
  constexpr int kCount = Weights::kCount;
  constexpr int kSize = 16 / sizeof(T);
  __shared__ float sums[kCount + 1], logits[kCount], exponentials[kCount];
  follow_predecessor();
  const Weights weights{gains, bias, eps, post_factor, rounds};
  const uint64_t token = blockIdx.x;
  const int index = threadIdx.x;
  const unsigned width = kStreams * hidden;

  if (index <= kCount) {
    const unsigned runs = (width + kProjectedCols - 1) / kProjectedCols;
    float sum = 0;
#pragma unroll 8
    for (unsigned run = 0; run < runs; ++run) {
      sum += partials[(token * runs + run) * (kCount + 1) + index];
    }
    sums[index] = sum;
  }
  __syncthreads();
  if (index < kCount) {
    logits[index] = weights.logit(index, sums[index] * rsqrtf(sums[kCount] / width + norm_eps));
  }
  __syncthreads();
  if (index < kCount) exponentials[index] = expf(Weights::exponent(index, logits));
  __syncthreads();

  const int summers = blockDim.x - kWarpSize;
  if (index == summers) {
    float matrix[kStreams * kStreams];
#pragma unroll
    for (int i = 0; i < kStreams * kStreams; ++i) matrix[i] = exponentials[Weights::kMix + i];
    weights.sinkhorn(matrix);
#pragma unroll
    for (int i = 0; i < kStreams * kStreams; ++i) mix[token * kStreams * kStreams + i] = matrix[i];
  }
  if (index >= summers) return;

  if (index < kStreams) {
    post[token * kStreams + index] = weights.post_weight(exponentials[Weights::kPost + index]);
  }
  float shares[kStreams];
#pragma unroll
  for (int i = 0; i < kStreams; ++i) shares[i] = weights.input_weight(exponentials[i]);
  for (unsigned col = index * kSize; col < hidden; col += summers * kSize) {
    Pack<float, kSize> sum = {};
#pragma unroll
    for (int i = 0; i < kStreams; ++i) {
      const T* stream = residual + token * width + i * hidden;
      add_times(sum, shares[i], pack_cast<float>(load_pack<kSize>(stream + col)));
    }
    store_pack(y + token * hidden + col, pack_cast<T>(sum));
  }
}
