#pragma once

// Where attention's sums go: to the result, or with several splits of the keys to a workspace.

#include <float.h>

#include <stoker/dependent_launch.cuh>
#include <stoker/dtypes.cuh>
#include <stoker/pack.cuh>
#include <stoker/reduce.cuh>

#include "operands.hpp"

namespace stoker {

// Scores are scaled so that a weight is a power of two.
template <int kDim>
__device__ __forceinline__ float scale_in_base_2(float scale) {
  return (scale == 0 ? rsqrtf(kDim) : scale) * 1.4426950408889634F;
}

// This block's keys. The blocks along z split them evenly, in whole tiles.
struct KeySplit {
  __device__ __forceinline__ KeySplit(unsigned keys, unsigned tile) {
    const uint64_t tiles = (keys + tile - 1) / tile;
    begin = static_cast<unsigned>(tiles * blockIdx.z / gridDim.z) * tile;
    end = min(keys, static_cast<unsigned>(tiles * (blockIdx.z + 1) / gridDim.z) * tile);
  }

  unsigned begin;
  unsigned end;
};

// The state of a row's softmax: its greatest score, and the sum of its weights relative to that.
struct Softmax {
  float maximum;
  float total;
};

// A row is one head of one token.
template <typename T, int kValueDim>
struct AttentionOutput {
  static constexpr int kPartialSize = kValueDim + 2;  // The sums, and then a Softmax.

  // Two neighbouring sums of this block's split.
  __device__ __forceinline__ void write(uint64_t row, int column, Pack<float, 2> sums,
                                        const Softmax& softmax) const {
    if (gridDim.z == 1) return finish(row, column, sums, softmax);
    float* partial = partials + (row * gridDim.z + blockIdx.z) * kPartialSize;
    store_pack(partial + column, sums);
    if (column == 0)
      store_pack(partial + kValueDim, Pack<float, 2>{softmax.maximum, softmax.total});
  }

  // One thread for each pair of the result's elements.
  template <typename Batch>
  __device__ __forceinline__ void merge(const Batch& batch, unsigned heads, unsigned splits) const {
    const uint64_t pair = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    const uint64_t row = pair / (kValueDim / 2);
    const int column = pair % (kValueDim / 2) * 2;
    if (!is_in(batch, row / heads)) return;
    const float* first = partials + row * splits * kPartialSize;
    Softmax softmax{-FLT_MAX, 0};
#pragma unroll 8
    for (unsigned split = 0; split < splits; ++split) {
      softmax.maximum = max_or_nan(softmax.maximum, first[split * kPartialSize + kValueDim]);
    }
    Pack<float, 2> sums = {};
#pragma unroll 8
    for (unsigned split = 0; split < splits; ++split) {
      const auto own = load_pack<2>(first + split * kPartialSize + kValueDim);
      const float share = exp2f(own.values[0] - softmax.maximum);
      softmax.total += share * own.values[1];
      add_times(sums, share, load_pack<2>(first + split * kPartialSize + column));
    }
    finish(row, column, sums, softmax);
  }

  __device__ __forceinline__ void finish(uint64_t row, int column, Pack<float, 2> sums,
                                         const Softmax& softmax) const {
    const float factor = softmax.total == 0 ? 0 : 1 / softmax.total;
    const Pack<T, 2> pair{T(sums.values[0] * factor), T(sums.values[1] * factor)};
    if (aligned_for<Pack<T, 2>>(y)) {
      store_pack(y + row * kValueDim + column, pair);
    } else {
      store_up_to<false>(y + row * kValueDim + column, pair, 2);
    }
    if (column == 0 && lse != nullptr) {
      lse[row] = (softmax.maximum + log2f(softmax.total)) * 0.6931471805599453F;
    }
  }

  T* y;
  float* lse;  // Or null.
  float* partials;
};

}  // namespace stoker
