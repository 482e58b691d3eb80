#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/dependent_launch.cuh>
#include <stoker/pack.cuh>

namespace stoker {

// One pack of one token, with `left` elements to the end of its row. Up to eight loads are in
// flight. The sum is in the order of the slots.
template <int kSize, bool kWhole, typename T>
__device__ __forceinline__ void combine_pack(const T* __restrict__ x,
                                             const int* __restrict__ slot_rows,
                                             const float* __restrict__ weights, T* y,
                                             const T* shared, unsigned top_k, unsigned rows,
                                             unsigned hidden, int left) {
  constexpr int kBatch = kWhole ? 8 : 1;
  Loaded<T, kSize> start = {};
  if (shared != nullptr) start = load_up_to<kSize, kWhole>(shared, left);
  Pack<float, kSize> sum = pack_cast<float>(start.unpack());
  for (unsigned first = 0; first < top_k; first += kBatch) {
    unsigned row[kBatch];
    float weight[kBatch];
    Loaded<T, kSize> packs[kBatch] = {};
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      row[k] = first + k < top_k ? slot_rows[first + k] : rows;
      weight[k] = first + k < top_k ? weights[first + k] : 0;
    }
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      if (row[k] < rows) packs[k] = load_up_to<kSize, kWhole>(x + uint64_t{row[k]} * hidden, left);
    }
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      if (row[k] >= rows) continue;
      add_times(sum, weight[k], pack_cast<float>(packs[k].unpack()));
    }
  }
  store_up_to<kWhole>(y, pack_cast<T>(sum), left);
}

}  // namespace stoker

// One thread for each 16 bytes of y. `shared` may be null, or y.
template <typename T, int kThreads>
__global__ void __launch_bounds__(kThreads)
    moe_combine(const T* __restrict__ x, const int* __restrict__ slot_rows,
                const float* __restrict__ weights, T* y, const T* shared, unsigned tokens,
                unsigned top_k, unsigned rows, unsigned hidden) {
  using namespace stoker;
  constexpr int kSize = 16 / sizeof(T);
  follow_predecessor();
  const unsigned packs = (hidden + kSize - 1) / kSize;
  const uint64_t pack = uint64_t{blockIdx.x} * kThreads + threadIdx.x;
  const uint64_t token = pack / packs;
  if (token >= tokens) return;
  const unsigned col = static_cast<unsigned>(pack - token * packs) * kSize;
  const bool is_whole = hidden % kSize == 0 && aligned_for<Pack<T, kSize>>(x, y, shared);
  slot_rows += token * top_k;
  weights += token * top_k;
  y += token * hidden + col;
  if (shared != nullptr) shared += token * hidden + col;
  if (is_whole) {
    combine_pack<kSize, true>(x + col, slot_rows, weights, y, shared, top_k, rows, hidden, kSize);
  } else {
    combine_pack<kSize, false>(x + col, slot_rows, weights, y, shared, top_k, rows, hidden,
                               hidden - col);
  }
}
