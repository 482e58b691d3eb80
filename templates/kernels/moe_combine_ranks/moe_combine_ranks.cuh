#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/pack.cuh>
#include <stoker/peers.cuh>

// An inbox has a record for each rank and each of this rank's tokens, in units of 16 bytes: that
// rank's result, and then one unit that says whether there is any.

// One block for each token of each rank. A row has `units`.
template <int kThreads>
__global__ void __launch_bounds__(kThreads)
    moe_send_results(const uint4* x, const int* x_ids, uint8_t* memory, int64_t peer_bytes,
                     unsigned top_k, unsigned units) {
  using namespace stoker;
  follow_predecessor();
  const Peers peers(memory, peer_bytes, gridDim.y);
  const uint64_t place = blockIdx.y * gridDim.x + blockIdx.x;
  uint4* to = reinterpret_cast<uint4*>(peers.inbox_of(blockIdx.y)) +
              uint64_t{peers.rank() * gridDim.x + blockIdx.x} * (units + 1);
  const int is_here =
      __syncthreads_or(threadIdx.x < top_k && x_ids[place * top_k + threadIdx.x] >= 0);
  if (threadIdx.x == 0) to[units].x = is_here;
  if (is_here != 0) copy_past_l1(to, x + place * units, units);
}

// One thread for each 16 bytes of y. The sum is in the order of the ranks. `shared` may be null, or
// y.
template <typename T>
__global__ void __launch_bounds__(128)
    moe_sum_results(T* y, const T* shared, uint8_t* memory, int64_t peer_bytes, unsigned ranks,
                    unsigned max_tokens, unsigned hidden) {
  using namespace stoker;
  constexpr int kSize = 16 / sizeof(T);
  follow_predecessor();
  const unsigned units = hidden / kSize, unit = blockIdx.y * blockDim.x + threadIdx.x;
  if (unit >= units) return;
  const auto* inbox = reinterpret_cast<const uint4*>(Peers(memory, peer_bytes, ranks).inbox());
  const uint64_t place = uint64_t{blockIdx.x} * hidden + unit * kSize;

  Pack<float, kSize> sum = {};
  if (shared != nullptr) sum = pack_cast<float>(load_pack<kSize>(shared + place));
#pragma unroll 4
  for (unsigned rank = 0; rank < ranks; ++rank) {
    const uint4* record = inbox + uint64_t{rank * max_tokens + blockIdx.x} * (units + 1);
    if (__ldcg(&record[units].x) == 0) continue;
    const uint4 bytes = __ldcg(record + unit);
    Pack<T, kSize> term;
    memcpy(static_cast<void*>(&term), &bytes, sizeof(term));
    add_times(sum, 1, pack_cast<float>(term));
  }
  store_pack(y + place, pack_cast<T>(sum));
}
