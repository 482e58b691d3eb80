#pragma once

#include <stoker/dtypes.cuh>
#include <stoker/reduce.cuh>

#include "block_product.cuh"

namespace stoker {

// The keys that a query scores, and the key of its first column.
struct KeyRange {
  int begin, end, origin;
};

template <bool kRelative>
__device__ __forceinline__ KeyRange key_range(const int* starts, const int* ends, int token,
                                              int tokens, int keys, int width) {
  if (token >= tokens) return {};
  const int begin = min(max(starts[token], 0), keys);
  const int origin = kRelative ? begin : 0;
  return {begin, max(begin, min(ends[token], min(keys, origin + width))), origin};
}

// This block's share of the columns outside the range.
__device__ __forceinline__ void fill_outside(float* row, const KeyRange& range, int width) {
  const float nothing = __uint_as_float(0xff800000);
  const int first = blockIdx.y * blockDim.x + threadIdx.x;
  const int step = gridDim.y * blockDim.x;
  for (int i = first; i < range.begin - range.origin; i += step) row[i] = nothing;
  for (int i = range.end - range.origin + first; i < width; i += step) row[i] = nothing;
}

}  // namespace stoker

// logits[t][j] = sum over h of weights[t][h] * relu(q[t][h] . k[j]), times k_scales[j] with e4m3.
//
// A block keeps the heads of kQueries tokens in shared memory, as the columns of its products, and
// the keys pass by as their rows. So a thread has many heads of one key, and four threads have all.
// The blocks along y divide the keys that those tokens need.
template <typename T, typename Scale, int kHeads, int kHeadDim, bool kRelative, int kQueries,
          int kStages, bool kWgmma>
__global__ void __launch_bounds__(128, 1)
    indexer_logits(const T* __restrict__ q, const T* __restrict__ k,
                   const Scale* __restrict__ k_scales, const float* __restrict__ weights,
                   const int* __restrict__ starts, const int* __restrict__ ends,
                   float* __restrict__ logits, void* /*workspace*/, unsigned token_count,
                   unsigned key_count, unsigned column_count) {
  using namespace stoker;
  const int tokens = token_count;
  const int keys = key_count;
  const int width = column_count;
  constexpr int kThreads = 128;
  constexpr int kKeys = 64;
  constexpr int kSlots = kHeads <= 16 ? 16 : kHeads <= 32 ? 32 : 64;  // Columns of a token.
  constexpr int kColumns = kQueries * kSlots;
  constexpr int kDepth = kRowBytes / sizeof(T);
  constexpr int kParts = (kHeadDim + kDepth - 1) / kDepth;
  constexpr bool kByWarpgroups = kWgmma && kHasWgmma && !kSame<T, float>;
  constexpr int kWarpsN = kByWarpgroups || kQueries == 1 ? 1 : 2;
  constexpr int kOwn = kQueries / kWarpsN;  // Tokens of one warp.
  using Product = BlockProduct<T, kKeys, kColumns, 4 / kWarpsN, kWarpsN, 1, kByWarpgroups>;
  constexpr int kM = Product::kM;
  constexpr int kN = Product::kN;

  extern __shared__ __align__(1024) char indexer_shared[];
  const auto q_tile = [&](int part) { return indexer_shared + part * kColumns * kRowBytes; };
  const auto k_tile = [&](int stage, int part) {
    return q_tile(kParts) + (stage * kParts + part) * kKeys * kRowBytes;
  };
  const auto range_of = [&](int token) {
    return key_range<kRelative>(starts, ends, token, tokens, keys, width);
  };
  const auto row_of = [&](int token) { return logits + static_cast<size_t>(token) * width; };

  const int first_token = blockIdx.x * kQueries;
  int begin = keys;
  int end = 0;
#pragma unroll 1
  for (int token = first_token; token < min(first_token + kQueries, tokens); ++token) {
    const KeyRange range = range_of(token);
    fill_outside(row_of(token), range, width);
    if (range.begin < range.end) begin = min(begin, range.begin), end = max(end, range.end);
  }
  const int all_steps = (max(end - begin, 0) + kKeys - 1) / kKeys;
  const int share = (all_steps + gridDim.y - 1) / gridDim.y;
  const int steps = min(share, all_steps - static_cast<int>(blockIdx.y) * share);
  if (steps <= 0) return;
  begin += blockIdx.y * share * kKeys;

  // These copies join the first group of keys.
  const bool aligned = has_aligned_rows(q, k, kHeadDim);
#pragma unroll 1
  for (int i = 0; i < kQueries * kParts; ++i) {
    const int token = first_token + i / kParts;
    copy_tile<kSlots, kThreads>(q_tile(i % kParts) + i / kParts * kSlots * kRowBytes,
                                q + static_cast<size_t>(token) * kHeads * kHeadDim,
                                token < tokens ? kHeads : 0, kHeadDim, i % kParts * kDepth,
                                aligned);
  }

  const Product product{};
  const int own_token = first_token + product.warp_column / kSlots;
  KeyRange ranges[kOwn];
#pragma unroll
  for (int i = 0; i < kOwn; ++i) ranges[i] = range_of(own_token + i);
  float head_weights[kN][2];
#pragma unroll
  for (int i = 0; i < kN * 2; ++i) {
    const int token = own_token + i / 2 * 8 / kSlots;
    const int head = product.column(i / 2, i % 2) % kSlots;
    head_weights[i / 2][i % 2] =
        token < tokens && head < kHeads ? weights[static_cast<size_t>(token) * kHeads + head] : 0;
  }

  const auto load = [&](int step, int stage) {
    const int first = begin + step * kKeys;
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      copy_tile<kKeys, kThreads>(k_tile(stage, part), k + static_cast<size_t>(first) * kHeadDim,
                                 end - first, kHeadDim, part * kDepth, aligned);
    }
  };
  const auto use = [&](int step, int stage, const auto& refill) {
    // Of a lane's two rows, even lanes finish the first and odd ones the second.
    const bool second = threadIdx.x % 2 != 0;
    const int own_key = begin + step * kKeys + product.row(0, second ? 2 : 0);
    float scales[kM];
#pragma unroll
    for (int i = 0; i < kM; ++i) {
      scales[i] = sizeof(T) == 1 ? scale_value(k_scales[min(own_key + 16 * i, keys - 1)]) : 1;
    }
    float dots[kM][kN][4];
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      product.multiply(dots, k_tile(stage, part), q_tile(part), part > 0, [&] {
        if (part == 0) refill();
      });
    }
#pragma unroll
    for (int at = 0; at < kM * kOwn; ++at) {
      const int i = at / kOwn;
      const int own = at % kOwn;
      float sums[4] = {};
#pragma unroll
      for (int j = own * kSlots / 8; j < (own + 1) * kSlots / 8; ++j) {
#pragma unroll
        for (int e = 0; e < 4; ++e) {
          // The zeros of a slot without a head make a NaN of a key's infinity.
          const bool is_head = j * 8 % kSlots + threadIdx.x % 4 * 2 + e % 2 < kHeads;
          if (is_head) sums[e] += max_or_nan(dots[i][j][e], 0) * head_weights[j][e % 2];
        }
      }
      const float upper = sums[0] + sums[1];
      const float lower = sums[2] + sums[3];
      float sum = (second ? lower : upper) + __shfl_xor_sync(~0U, second ? upper : lower, 1);
      sum += __shfl_xor_sync(~0U, sum, 2);
      const int key = own_key + 16 * i;
      if (threadIdx.x % 4 < 2 && key >= ranges[own].begin && key < ranges[own].end) {
        row_of(own_token + own)[key - ranges[own].origin] = sum * scales[i];
      }
    }
  };
  run_pipeline<kStages, 0, kByWarpgroups>(steps, load, use);
}
