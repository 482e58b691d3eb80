#pragma once

#include <stdint.h>

#include <stoker/dependent_launch.cuh>
#include <stoker/pack.cuh>
#include <stoker/reduce.cuh>

// A counting sort of the slots by expert, with no atomics, so that an expert's rows are always in
// the order of their tokens. The tokens are cut into chunks, and the workspace is a table with a
// row for each chunk and a column for each expert and each rank.

namespace stoker {

// Rows of bytes that go from each token to its experts.
struct Payload {
  const uint8_t* from;
  uint8_t* to;
  uint64_t row_bytes;
};

template <typename Index>
struct Dispatch {
  __device__ __forceinline__ unsigned chunks() const { return min(128U, (tokens + 31) / 32); }
  __device__ __forceinline__ unsigned chunk_tokens() const {
    return (tokens + chunks() - 1) / chunks();
  }
  __device__ __forceinline__ unsigned columns() const {
    return experts + (rank_counts != nullptr ? ranks : 0);
  }

  // -1 for a slot that is dropped.
  __device__ __forceinline__ int expert_of(unsigned slot) const {
    const uint64_t expert = static_cast<uint64_t>(expert_ids[slot]) - first_expert;
    return expert < experts ? static_cast<int>(expert) : -1;
  }

  const Index* expert_ids;
  int* row_experts;
  int* slot_rows;
  int* expert_counts;
  int* expert_starts;
  int* rank_counts;
  bool* token_in_rank;
  int* table;
  unsigned alignment;
  int first_expert;
  unsigned ranks;
  unsigned rows;
  unsigned tokens;
  unsigned top_k;
  unsigned experts;
};

// The first pass, with one warp for each chunk. It leaves in slot_rows how many earlier slots of
// the chunk have the same expert.
template <typename Index>
__device__ __forceinline__ void count_chunk(const Dispatch<Index>& d, int* counts) {
  constexpr int kBatch = 8;
  const unsigned lane = threadIdx.x;
  const unsigned first = min(d.tokens, blockIdx.x * d.chunk_tokens());
  const unsigned tokens = min(d.tokens - first, d.chunk_tokens());
  const unsigned slots = tokens * d.top_k;
  bool* const in_rank = d.token_in_rank;
  const uint64_t first_flag = uint64_t{first} * d.ranks;
  for (unsigned expert = lane; expert < d.experts; expert += kWarpSize) counts[expert] = 0;
  if (in_rank != nullptr) {
    for (unsigned i = lane; i < tokens * d.ranks; i += kWarpSize) in_rank[first_flag + i] = false;
  }
  __syncwarp();

  for (unsigned base = 0; base < slots; base += kBatch * kWarpSize) {
    int experts[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      // With no condition on them, the loads are all in flight at once.
      experts[i] = d.expert_of(first * d.top_k + min(base + i * kWarpSize + lane, slots - 1));
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const unsigned slot = base + i * kWarpSize + lane;
      const int expert = slot < slots ? experts[i] : -1;
      const unsigned peers = __match_any_sync(kAllLanes, expert);
      const int place = expert < 0 ? 0 : counts[expert] + __popc(peers & ((1U << lane) - 1));
      __syncwarp();
      if (expert >= 0) {
        if (peers >> lane == 1) counts[expert] = place + 1;
        d.slot_rows[first * d.top_k + slot] = place;
        if (in_rank != nullptr) {
          in_rank[first_flag + slot / d.top_k * d.ranks + expert / (d.experts / d.ranks)] = true;
        }
      }
      __syncwarp();
    }
  }

  int* const row = d.table + blockIdx.x * d.columns();
  for (unsigned expert = lane; expert < d.experts; expert += kWarpSize)
    row[expert] = counts[expert];
  for (unsigned rank = lane; d.experts + rank < d.columns(); rank += kWarpSize) {
    int count = 0;
    for (unsigned i = 0; i < tokens; ++i) count += in_rank[first_flag + i * d.ranks + rank];
    row[d.experts + rank] = count;
  }
}

// The second pass, with one block. Each count in the table becomes the sum of those above it.
template <int kThreads, typename Index>
__device__ __forceinline__ void sum_chunks(const Dispatch<Index>& d, int* padded) {
  constexpr int kBatch = 8;
  for (unsigned column = threadIdx.x; column < d.columns(); column += kThreads) {
    int total = 0;
    for (unsigned first = 0; first < d.chunks(); first += kBatch) {
      int* const cells = d.table + first * d.columns() + column;
      int counts[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        counts[i] = first + i < d.chunks() ? cells[i * d.columns()] : 0;
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i < d.chunks()) cells[i * d.columns()] = total;
        total += counts[i];
      }
    }
    if (column < d.experts) {
      d.expert_counts[column] = total;
      padded[column] = (total + d.alignment - 1) / d.alignment * d.alignment;
    } else {
      d.rank_counts[column - d.experts] = total;
    }
  }
  __syncthreads();

  if (threadIdx.x >= kWarpSize) return;
  if (threadIdx.x == 0) d.expert_starts[0] = 0;
  int start = 0;
  for (unsigned first = 0; first < d.experts; first += kWarpSize) {
    const unsigned expert = first + threadIdx.x;
    const int end = start + warp_running_sum(expert < d.experts ? padded[expert] : 0);
    if (expert < d.experts) d.expert_starts[expert + 1] = end;
    start = __shfl_sync(kAllLanes, end, kWarpSize - 1);
  }
}

// Calls visit(Unit()) with the widest type that can move the payload's rows.
template <typename Visit>
__device__ __forceinline__ void with_widest_unit(const Payload& payload, Visit visit) {
  if (payload.to == nullptr) return;
  if (payload.row_bytes % 16 == 0 && aligned_for<uint4>(payload.from, payload.to)) {
    visit(uint4());
  } else if (payload.row_bytes % 4 == 0 && aligned_for<unsigned>(payload.from, payload.to)) {
    visit(0U);
  } else {
    visit(uint8_t());
  }
}

// Reads the token's row once, and writes it to each of `rows` that is not negative.
template <int kThreads>
__device__ __forceinline__ void copy_row(const Payload& payload, unsigned token, const int* rows,
                                         unsigned top_k) {
  with_widest_unit(payload, [&](auto zero) {
    using Unit = decltype(zero);
    constexpr int kBatch = 4;
    const uint64_t units = payload.row_bytes / sizeof(Unit);
    const Unit* const from = reinterpret_cast<const Unit*>(payload.from) + token * units;
    for (uint64_t first = threadIdx.x; first < units; first += kBatch * kThreads) {
      Unit batch[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        batch[i] = first + i * kThreads < units ? from[first + i * kThreads] : zero;
      }
#pragma unroll 1
      for (unsigned k = 0; k < top_k; ++k) {
        if (rows[k] < 0) continue;
        Unit* const to = reinterpret_cast<Unit*>(payload.to) + rows[k] * units;
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          if (first + i * kThreads < units) to[first + i * kThreads] = batch[i];
        }
      }
    }
  });
}

// Bit i of `which` stands for the row first + i.
template <int kThreads>
__device__ __forceinline__ void clear_rows(const Payload& payload, unsigned first, unsigned which) {
  with_widest_unit(payload, [&](auto zero) {
    using Unit = decltype(zero);
    const uint64_t units = payload.row_bytes / sizeof(Unit);
    for (unsigned rest = which; rest != 0; rest &= rest - 1) {
      Unit* const to = reinterpret_cast<Unit*>(payload.to) + (first + __ffs(rest) - 1) * units;
#pragma unroll 1
      for (uint64_t i = threadIdx.x; i < units; i += kThreads) to[i] = zero;
    }
  });
}

// The last pass has a block for each token. This returns whether any of its slots is kept.
template <typename Index>
__device__ __forceinline__ bool find_rows(const Dispatch<Index>& d, unsigned token, int* rows) {
  int row = -1;
  if (threadIdx.x < d.top_k) {
    const unsigned slot = token * d.top_k + threadIdx.x;
    if (const int expert = d.expert_of(slot); expert >= 0) {
      row = d.expert_starts[expert] + d.table[token / d.chunk_tokens() * d.columns() + expert] +
            d.slot_rows[slot];
    }
    d.slot_rows[slot] = rows[threadIdx.x] = row;
  }
  return __syncthreads_or(row >= 0) != 0;
}

// It also has a block for each 32 rows. This returns which of them are padding.
template <typename Index>
__device__ __forceinline__ unsigned label_rows(const Dispatch<Index>& d, unsigned first) {
  const unsigned row = first + threadIdx.x % kWarpSize;
  unsigned expert = 0;  // The last that starts at or before the row.
  for (unsigned step = 1U << (31 - __clz(d.experts)); step != 0; step /= 2) {
    if (expert + step < d.experts && unsigned(d.expert_starts[expert + step]) <= row)
      expert += step;
  }
  const bool is_padding = row >= unsigned(d.expert_starts[expert] + d.expert_counts[expert]);
  if (threadIdx.x < kWarpSize && row < d.rows) d.row_experts[row] = is_padding ? -1 : int(expert);
  return __ballot_sync(kAllLanes, is_padding && row < d.rows);
}

}  // namespace stoker

// An element of x has kBits, and a scale kScaleBytes.
template <int kBits, int kScaleBytes, typename Index, bool kZeroPadding, int kThreads>
__global__ void __launch_bounds__(kThreads)
    moe_dispatch(const uint8_t* x, const uint8_t* x_scales, const Index* expert_ids, uint8_t* y,
                 uint8_t* y_scales, int* row_experts, int* slot_rows, int* expert_counts,
                 int* expert_starts, int* rank_counts, bool* token_in_rank, int* workspace,
                 unsigned alignment, int first_expert, unsigned ranks, unsigned rows,
                 unsigned scale_cols, unsigned tokens, unsigned top_k, unsigned hidden,
                 unsigned experts, unsigned pass) {
  using namespace stoker;
  extern __shared__ int dispatch_scratch[];
  follow_predecessor();
  const Dispatch<Index> d{expert_ids,  row_experts,   slot_rows, expert_counts, expert_starts,
                          rank_counts, token_in_rank, workspace, alignment,     first_expert,
                          ranks,       rows,          tokens,    top_k,         experts};
  const Payload values{x, y, uint64_t{hidden} * kBits / 8};
  const Payload scales{x_scales, y_scales, uint64_t{scale_cols} * kScaleBytes};
  if (pass == 0) {
    count_chunk(d, dispatch_scratch);
  } else if (pass == 1) {
    sum_chunks<kThreads>(d, dispatch_scratch);
  } else if (blockIdx.x < tokens) {
    if (!find_rows(d, blockIdx.x, dispatch_scratch)) return;
    copy_row<kThreads>(values, blockIdx.x, dispatch_scratch, top_k);
    copy_row<kThreads>(scales, blockIdx.x, dispatch_scratch, top_k);
  } else {
    const unsigned first = (blockIdx.x - tokens) * kWarpSize;
    const unsigned padding = label_rows(d, first);
    if constexpr (kZeroPadding) {
      clear_rows<kThreads>(values, first, padding);
      clear_rows<kThreads>(scales, first, padding);
    }
  }
}
