#pragma once

#include "dense_batch.hpp"
#include "ordinary_cores.cuh"
#include "tensor_cores.cuh"

// Cores is OrdinaryCores or TensorCores, as for paged_attention.
template <typename Cores, typename T>
__global__ void __launch_bounds__(Cores::kThreads, 1)
    attention(const T* q, const T* k, const T* v, const int32_t* positions, T* y, float scale,
              uint32_t tokens, uint32_t heads, uint32_t kv_heads, uint32_t context,
              float* partials) {
  using namespace stoker;
  __shared__ typename Cores::Shared shared;
  follow_predecessor();
  Cores::attend(DenseBatch{positions, tokens, context},
                dense_operands(q, k, v, heads, kv_heads, Cores::kDim, scale),
                {y, nullptr, partials}, aligned_for<uint4>(q, k, v), shared);
}

template <typename T, int kDim>
__global__ void attention_merge(float* partials, T* y, uint32_t tokens, uint32_t heads,
                                uint32_t splits) {
  using namespace stoker;
  follow_predecessor();
  AttentionOutput<T, kDim>{y, nullptr, partials}.merge(DenseBatch{nullptr, tokens}, heads, splits);
}
