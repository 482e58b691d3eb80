#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/dependent_launch.cuh>
#include <stoker/pack.cuh>
#include <stoker/reduce.cuh>

#include "agreement.hpp"

// One block for each stream of each token. It reads the stream twice, the second time from the
// cache. A thread writes only what it has read itself, so y may be x.
template <typename T>
__global__ void __launch_bounds__(128)
    engram_gate(const T* x, const T* kv, const T* x_weights, const T* k_weights, T* y,
                const uint8_t* mask, float eps, float least, unsigned /*tokens*/, unsigned streams,
                unsigned hidden) {
  using namespace stoker;
  constexpr int kSize = 16 / sizeof(T);
  constexpr int kThreads = 128;
  __shared__ float partial[3][kThreads / kWarpSize];
  follow_predecessor();
  const uint64_t token = blockIdx.x / streams;
  const unsigned stream = blockIdx.x % streams;
  x += uint64_t{blockIdx.x} * hidden;
  y += uint64_t{blockIdx.x} * hidden;
  kv += token * (streams + 1) * hidden;
  const auto for_own_packs = [&](auto visit) {
#pragma unroll 4
    for (unsigned col = threadIdx.x * kSize; col < hidden; col += kThreads * kSize) visit(col);
  };
  const auto floats = [&](const T* rows, unsigned row, unsigned col) {
    return pack_cast<float>(load_pack<kSize>(rows + (row * hidden + col)));
  };
  if (mask != nullptr && mask[token] != 0) {
    return for_own_packs([&](unsigned col) { store_pack(y + col, load_pack<kSize>(x + col)); });
  }

  float dot = 0, x_squares = 0, k_squares = 0;
  for_own_packs([&](unsigned col) {
    const auto own = floats(x, 0, col), key = floats(kv, stream, col);
    const auto own_weights = floats(x_weights, stream, col);
    const auto key_weights = floats(k_weights, stream, col);
    add_dot(x_squares, own, own);
    add_dot(k_squares, key, key);
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      dot += own.values[i] * own_weights.values[i] * (key.values[i] * key_weights.values[i]);
    }
  });
  dot = block_sum(dot, partial[0]);
  x_squares = block_sum(x_squares, partial[1]);
  k_squares = block_sum(k_squares, partial[2]);
  const float gate = 1 / (1 + expf(-agreement(dot, x_squares, k_squares, hidden, eps, least)));

  for_own_packs([&](unsigned col) {
    Pack<float, kSize> sum = floats(x, 0, col);
    add_times(sum, gate, floats(kv, streams, col));
    store_pack(y + col, pack_cast<T>(sum));
  });
}
