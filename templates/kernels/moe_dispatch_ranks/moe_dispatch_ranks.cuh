#pragma once

#include <stoker/peers.cuh>

namespace stoker {

// An inbox has a record for each token of each rank: its row, the ids and weights of its slots, and
// its scales. So no rank has to count, or to wait for another's count. The ids and weights are
// always written, and the rest only for a token that has an expert there.
struct TokenRecord {
  __device__ __forceinline__ unsigned ids() const { return row_bytes; }
  __device__ __forceinline__ unsigned weights() const { return ids() + 4 * top_k; }
  __device__ __forceinline__ unsigned scales() const { return weights() + 4 * top_k; }
  __device__ __forceinline__ uint64_t bytes() const {
    return (scales() + scale_bytes + 15) / 16 * 16;
  }

  unsigned row_bytes;
  unsigned top_k;
  unsigned scale_bytes;
};

}  // namespace stoker

// One block for each token that there is room for. It reads the token once, for all its ranks.
template <typename Index>
__global__ void __launch_bounds__(128)
    moe_send_tokens(const uint4* x, const uint8_t* x_scales, const Index* expert_ids,
                    const float* weights, uint8_t* memory, int64_t peer_bytes, unsigned ranks,
                    unsigned tokens, unsigned top_k, unsigned experts, unsigned row_bytes,
                    unsigned scale_bytes) {
  using namespace stoker;
  __shared__ uint8_t* records[kMaxRanks];  // Null for a rank that has none of the token's experts.
  follow_predecessor();
  const Peers peers(memory, peer_bytes, ranks);
  const TokenRecord record{row_bytes, top_k, scale_bytes};
  const uint64_t token = blockIdx.x;
  const unsigned each = experts / ranks;

  // A warp writes the slots for one rank at a time, with a lane for each.
  const unsigned slot = threadIdx.x % warpSize;
  const bool has_slot = token < tokens && slot < top_k;
  const int64_t expert = has_slot ? expert_ids[token * top_k + slot] : -1;
  for (unsigned rank = threadIdx.x / warpSize; rank < ranks; rank += blockDim.x / warpSize) {
    uint8_t* to = peers.inbox_of(rank) + (peers.rank() * gridDim.x + token) * record.bytes();
    const uint64_t local = static_cast<uint64_t>(expert) - rank * each;
    if (slot < top_k) {
      reinterpret_cast<int*>(to + record.ids())[slot] = local < each ? static_cast<int>(local) : -1;
      reinterpret_cast<float*>(to + record.weights())[slot] =
          local < each ? weights[token * top_k + slot] : 0;
    }
    const bool is_wanted = __any_sync(~0U, local < each) != 0;
    if (slot == 0) records[rank] = is_wanted ? to : nullptr;
  }
  __syncthreads();
  if (token >= tokens) return;

  const auto send = [&](const auto* from, unsigned start, unsigned count) {
#pragma unroll 4
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
      auto unit = from[token * count + i];
      for (unsigned rank = 0; rank < ranks; ++rank) {
        if (records[rank] != nullptr)
          reinterpret_cast<decltype(unit)*>(records[rank] + start)[i] = unit;
      }
    }
  };
  send(x, 0, row_bytes / 16);
  send(x_scales, record.scales(), scale_bytes);
}

// One block for each record of this rank's inbox.
template <int kThreads>
__global__ void __launch_bounds__(kThreads)
    moe_receive_tokens(uint4* y, uint8_t* y_scales, int* y_ids, float* y_weights, uint8_t* memory,
                       int64_t peer_bytes, unsigned ranks, unsigned top_k, unsigned row_bytes,
                       unsigned scale_bytes) {
  using namespace stoker;
  follow_predecessor();
  const TokenRecord record{row_bytes, top_k, scale_bytes};
  const uint64_t place = blockIdx.x;
  const uint8_t* from = Peers(memory, peer_bytes, ranks).inbox() + place * record.bytes();
  const auto* ids = reinterpret_cast<const int*>(from + record.ids());
  const bool is_here = __syncthreads_or(threadIdx.x < top_k && __ldcg(ids + threadIdx.x) >= 0) != 0;
  copy_past_l1(y_ids + place * top_k, ids, top_k);
  copy_past_l1(y_weights + place * top_k, from + record.weights(), top_k);
  if (!is_here) return;
  copy_past_l1(y + place * (row_bytes / 16), from, row_bytes / 16);
  copy_past_l1(y_scales + place * scale_bytes, from + record.scales(), scale_bytes);
}
