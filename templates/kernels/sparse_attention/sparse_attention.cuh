#pragma once

#include <cuda_bf16.h>

#include <stoker/dependent_launch.cuh>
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

// One cache and all tokens' indices into it.
struct IndexedCache {
  const void* records;
  const int* indices;
  const int* lengths;
  unsigned width, slots;

  __device__ __forceinline__ KeyList of(size_t token) const {
    const int most = width;
    return {static_cast<const uint8_t*>(records), indices + token * width,
            lengths != nullptr ? min(max(lengths[token], 0), most) : most, slots};
  }
};

// Some heads of one token, and one split of its keys.
struct AttentionTask {
  KeyShare keys;
  unsigned token;
  int first_head;
  int split;

  // Tasks that read the same keys are neighbours, so that they meet in L2.
  template <int kTileHeads>
  __device__ __forceinline__ static AttentionTask of(unsigned number, int heads, unsigned splits,
                                                     const IndexedCache& main,
                                                     const IndexedCache& extra) {
    const unsigned head_tiles = (heads + kTileHeads - 1) / kTileHeads;
    const unsigned token = number / head_tiles / splits;
    const int split = number / head_tiles % splits;
    return {KeyShare::of(main.of(token), extra.of(token), split, splits), token,
            static_cast<int>(number % head_tiles * kTileHeads), split};
  }
};

// Writes this lane's part of one head's result, or of its split's. for_pairs(visit) calls
// visit(column, first, second) for the lane's sums. One lane of those that have the head `leads`.
template <typename ForPairs>
__device__ __forceinline__ void write_head(const AttentionResults& results,
                                           const PartialResults& partial, const AttentionTask& task,
                                           int heads, int splits, int head, float maximum,
                                           float total, bool leads, ForPairs for_pairs) {
  const size_t row = static_cast<size_t>(task.token) * heads + head;
  if (splits == 1) {
    const float factor = results.factor(head, maximum, total);
    for_pairs([&](int column, float first, float second) {
      results.write_pair(row, column, first * factor, second * factor);
    });
    if (leads) results.write_statistics(row, maximum, total);
  } else {
    const size_t place = row * splits + task.split;
    for_pairs([&](int column, float first, float second) {
      store_pack(partial.sums + place * kLatentDim + column, Pack<float, 2>{first, second});
    });
    if (leads) partial.maxima[place] = maximum, partial.totals[place] = total;
  }
}

}  // namespace stoker

// In pass 0, a block takes kTileHeads heads of one token, and one split of its keys. With several
// splits, pass 1 merges them.
template <int kTileHeads, int kWidth, int kExtraWidth>
__global__ void __launch_bounds__(kTileHeads == 16 ? 128 : 256)
    sparse_attention(const __nv_bfloat16* q, const void* cache, const int* indices,
                     __nv_bfloat16* out, float* lse, float* workspace, const float* sinks,
                     const int* lengths, const void* extra_cache, const int* extra_indices,
                     const int* extra_lengths, float* max_logits, float scale, unsigned tokens,
                     unsigned head_count, unsigned top_k, unsigned slots, unsigned extra_top_k,
                     unsigned extra_slots, unsigned splits, unsigned pass) {
  using namespace stoker;
  const int heads = head_count;
  constexpr int kParts = kTileHeads == 64 ? 2 : 4;
  using Group = HeadGroup<KvRecord<kWidth>::kDim, kParts>;
  constexpr int kWarps = kTileHeads / Group::kHeads * kParts;
  using Tiles = KeyTiles<KvRecord<kWidth>, KvRecord<kExtraWidth>, kWarps>;
  extern __shared__ float4 attention_shared[];
  __shared__ AttentionTask task;  // The registers are full.

  const size_t rows = static_cast<size_t>(tokens) * heads;
  const AttentionResults results{out, lse, max_logits, sinks};
  follow_predecessor();
  if (pass == 1) return merge_splits(results, {workspace, rows * splits}, rows, heads, splits);

  if (threadIdx.x == 0) {
    task = AttentionTask::of<kTileHeads>(
        blockIdx.x, heads, splits, {cache, indices, lengths, top_k, slots},
        {extra_cache, extra_indices, extra_lengths, extra_top_k, extra_slots});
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
    write_head(results, {workspace, rows * splits}, task, heads, splits, head, group.maximum(half),
               totals[half], Group::leads(), [&](auto visit) { group.for_pairs(half, visit); });
  }
}
