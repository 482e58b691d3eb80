#pragma once

#include <cuda_bf16.h>

#include <stoker/kv_record.hpp>
#include <stoker/mma.cuh>
#include <stoker/pack.cuh>
#include <stoker/reduce.cuh>

#include "head_group.cuh"
#include "key_tiles.cuh"

namespace stoker {

inline constexpr float kLog2E = 1.4426950408889634F;
inline constexpr float kLn2 = 0.6931471805599453F;

// A row is one head of one token. Maxima are in powers of two until they are written here.
struct AttentionResults {
  __nv_bfloat16* out;
  float* lse;
  float* max_logits;
  const float* sinks;

  // What the row's sums are multiplied by.
  __device__ __forceinline__ float factor(int head, float maximum, float total) const {
    const float sink = sinks != nullptr ? exp2f(sinks[head] * kLog2E - maximum) : 0;
    return total == 0 ? 0 : 1 / (total + sink);
  }

  __device__ __forceinline__ void write_statistics(size_t row, float maximum, float total) const {
    lse[row] = total == 0 ? INFINITY : (maximum + log2f(total)) * kLn2;
    if (max_logits != nullptr) max_logits[row] = total == 0 ? -INFINITY : maximum * kLn2;
  }

  __device__ __forceinline__ void write_pair(size_t row, int column, float first,
                                             float second) const {
    *reinterpret_cast<uint32_t*>(out + row * kLatentDim + column) =
        pack_pair<__nv_bfloat16>(first, second);
  }
};

// What each split of each row has found, in the workspace.
struct PartialResults {
  __device__ __forceinline__ PartialResults(float* workspace, size_t count)
      : sums(workspace), maxima(sums + count * kLatentDim), totals(maxima + count) {}

  float* sums;
  float* maxima;
  float* totals;
};

// Four warps merge the splits of a row. Each lane weighs one split, and sums four columns.
__device__ __forceinline__ void merge_splits(const AttentionResults& results,
                                             const PartialResults& partial, size_t rows, int heads,
                                             int splits) {
  constexpr int kThreads = kLatentDim / 4;
  const size_t row =
      static_cast<size_t>(blockIdx.x) * (blockDim.x / kThreads) + threadIdx.x / kThreads;
  if (row >= rows) return;
  const int lane = threadIdx.x % kWarpSize;
  const size_t first = row * splits;
  const float own = lane < splits ? partial.maxima[first + lane] : -INFINITY;
  const float maximum = warp_max_or_nan(own);
  const float weight = exp2f(own - maximum);
  const float total = warp_sum(lane < splits ? weight * partial.totals[first + lane] : 0);

  const int column = threadIdx.x % kThreads * 4;
  float sums[4] = {};
#pragma unroll 8
  for (int split = 0; split < splits; ++split) {
    const auto terms = load_pack<4>(partial.sums + (first + split) * kLatentDim + column);
    const float share = exp2f(partial.maxima[first + split] - maximum);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += share * terms.values[i];
  }
  const float factor = results.factor(row % heads, maximum, total);
  results.write_pair(row, column, sums[0] * factor, sums[1] * factor);
  results.write_pair(row, column + 2, sums[2] * factor, sums[3] * factor);
  if (column == 0) results.write_statistics(row, maximum, total);
}

__device__ __forceinline__ KeyList key_list(const void* cache, const int* indices,
                                            const int* lengths, int width, unsigned slots,
                                            size_t token) {
  return {static_cast<const uint8_t*>(cache), indices + token * width,
          lengths != nullptr ? min(max(lengths[token], 0), width) : width, slots};
}

// What a block works on. It is kept in shared memory, because the registers are full.
struct AttentionTask {
  KeyShare keys;
  unsigned token;
  int first_head;
  int split;
};

}  // namespace stoker

// In pass 0, a block takes kTileHeads heads of one token, and one split of its keys. With several
// splits, pass 1 merges them.
template <int kTileHeads, int kWidth, int kExtraWidth>
__global__ void __launch_bounds__(kTileHeads == 16 ? 128 : 256)
    sparse_attention(const __nv_bfloat16* __restrict__ q, const void* __restrict__ cache,
                     const int* __restrict__ indices, __nv_bfloat16* __restrict__ out,
                     float* __restrict__ lse, float* __restrict__ workspace,
                     const float* __restrict__ sinks, const int* __restrict__ lengths,
                     const void* __restrict__ extra_cache, const int* __restrict__ extra_indices,
                     const int* __restrict__ extra_lengths, float* __restrict__ max_logits,
                     float scale, unsigned tokens, unsigned head_count, unsigned top_k,
                     unsigned slots, unsigned extra_top_k, unsigned extra_slots, unsigned splits,
                     unsigned pass) {
  using namespace stoker;
  const int heads = head_count;
  constexpr int kParts = kTileHeads == 64 ? 2 : 4;
  using Group = HeadGroup<KvRecord<kWidth>::kDim, kParts>;
  constexpr int kWarps = kTileHeads / Group::kHeads * kParts;
  using Tiles = KeyTiles<KvRecord<kWidth>, KvRecord<kExtraWidth>, kWarps>;
  extern __shared__ float4 attention_shared[];
  __shared__ AttentionTask task;

  const size_t rows = static_cast<size_t>(tokens) * heads;
  const AttentionResults results{out, lse, max_logits, sinks};
  if (pass == 1) return merge_splits(results, {workspace, rows * splits}, rows, heads, splits);

  if (threadIdx.x == 0) {
    // Blocks that read the same keys are neighbours, so that they meet in L2.
    const unsigned head_blocks = (heads + kTileHeads - 1) / kTileHeads;
    task.first_head = blockIdx.x % head_blocks * kTileHeads;
    task.split = blockIdx.x / head_blocks % splits;
    task.token = blockIdx.x / head_blocks / splits;
    task.keys = KeyShare::of(
        key_list(cache, indices, lengths, top_k, slots, task.token),
        key_list(extra_cache, extra_indices, extra_lengths, extra_top_k, extra_slots, task.token),
        task.split, splits);
  }
  __syncthreads();
  const auto first_head = [&]() -> int {
    return task.first_head + threadIdx.x / (kWarpSize * kParts) * Group::kHeads;
  };
  const auto row_of = [&](int head) { return static_cast<size_t>(task.token) * heads + head; };

  auto* exchange = reinterpret_cast<typename Group::PartialScores*>(attention_shared);
  Tiles tiles(reinterpret_cast<uint8_t*>(exchange + kWarps), task.keys);
  Group group(q + row_of(first_head()) * KvRecord<kWidth>::kDim, heads - first_head());
  while (!tiles.is_done()) {
    unsigned valid;
    const uint8_t* tile = tiles.next(valid);
    group.template attend<Tiles::kPitch>(tile, valid, scale * kLog2E, exchange);
  }

  const float totals[2] = {group.total(0), group.total(1)};
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int head = first_head() + threadIdx.x % kWarpSize / 4 + half * 8;
    if (head >= heads) continue;
    const size_t row = row_of(head);
    if (splits == 1) {
      const float factor = results.factor(head, group.maximum(half), totals[half]);
      group.for_pairs(half, [&](int column, float first, float second) {
        results.write_pair(row, column, first * factor, second * factor);
      });
      if (Group::leads()) results.write_statistics(row, group.maximum(half), totals[half]);
    } else {
      const PartialResults partial(workspace, rows * splits);
      const size_t place = row * splits + task.split;
      group.for_pairs(half, [&](int column, float first, float second) {
        store_pack(partial.sums + place * kLatentDim + column, Pack<float, 2>{first, second});
      });
      if (Group::leads()) {
        partial.maxima[place] = group.maximum(half);
        partial.totals[place] = totals[half];
      }
    }
  }
}
