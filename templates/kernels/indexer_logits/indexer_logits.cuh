#pragma once

#include <stoker/dependent_launch.cuh>

#include "scoring.cuh"

// logits[t][j] = sum over h of weights[t][h] * relu(q[t][h] . k[j]), times k_scales[j] with e4m3.
// The blocks along x divide the tokens, and those along y the keys that their tokens need.
template <typename T, typename Scale, int kHeads, int kHeadDim, bool kRelative, bool kPaged,
          int kTokens, int kStages, bool kWgmma>
__global__ void __launch_bounds__(128, 1)
    indexer_logits(const T* q, const T* k, const Scale* k_scales, const float* weights,
                   const int* starts, const int* ends, float* logits, void* /*workspace*/,
                   const int* block_table, unsigned tokens, unsigned keys, unsigned width,
                   unsigned pages, unsigned table_width, int64_t page_stride,
                   int64_t scale_page_stride) {
  using namespace stoker;
  using I = Indexer<T, Scale, kHeads, kHeadDim, kRelative, kPaged, kTokens>;
  constexpr int kThreads = 128;
  constexpr bool kByWarpgroups = kWgmma && kHasWgmma && !kSame<T, float>;
  constexpr int kWarpsN = kByWarpgroups || kTokens == 1 ? 1 : 2;
  using Product = BlockProduct<T, kStepKeys, I::kColumns, 4 / kWarpsN, kWarpsN, 1, kByWarpgroups>;

  extern __shared__ __align__(1024) char indexer_shared[];
  const auto q_tile = [&](int part) { return indexer_shared + part * I::kColumns * kRowBytes; };
  const auto k_tile = [&](int stage, int part) {
    return q_tile(I::kParts) + (stage * I::kParts + part) * kStepKeys * kRowBytes;
  };

  const I indexer{k_scales, weights, starts, ends,  logits,      block_table,
                  tokens,   keys,    width,  pages, table_width, scale_page_stride};
  follow_predecessor();
  const int first_token = blockIdx.x * kTokens;
  indexer.fill_outside(first_token, blockIdx.y * kThreads + threadIdx.x, gridDim.y * kThreads);
  const KeySpan span = indexer.span_of(first_token, blockIdx.y, gridDim.y);
  if (span.steps() == 0) return;

  // These copies join the first group of keys.
  const bool aligned =
      (kHeadDim | (kPaged ? page_stride : 0)) * sizeof(T) % 16 == 0 && aligned_for<uint4>(q, k);
#pragma unroll 1
  for (int i = 0; i < kTokens * I::kParts; ++i) {
    const size_t token = first_token + i / I::kParts;
    copy_tile<I::kSlots, kThreads>(q_tile(i % I::kParts) + i / I::kParts * I::kSlots * kRowBytes,
                                   q + token * kHeads * kHeadDim, kHeadDim,
                                   token < tokens ? kHeads : 0, kHeadDim, i % I::kParts * I::kDepth,
                                   aligned);
  }

  const Product product{};
  HeadReducer<I, Product> reducer(indexer, product, first_token);
  const auto load = [&](int step, int stage) {
    const int first = span.begin + step * kStepKeys;
    const int page = indexer.page_of(first_token, first);
    const T* from =
        k + max(page, 0) * page_stride + int64_t{indexer.place_in_page(first)} * kHeadDim;
#pragma unroll
    for (int part = 0; part < I::kParts; ++part) {
      copy_tile<kStepKeys, kThreads>(k_tile(stage, part), from, kHeadDim, span.end - first,
                                     kHeadDim, part * I::kDepth, aligned);
    }
  };
  const auto use = [&](int step, int stage, const auto& refill) {
    reducer.prepare(span.begin + step * kStepKeys, span.end);
    float dots[Product::kM][Product::kN][4];
#pragma unroll
    for (int part = 0; part < I::kParts; ++part) {
      product.multiply(dots, k_tile(stage, part), q_tile(part), part > 0, [&] {
        if (part == 0) refill();
      });
    }
    reducer.reduce(dots);
  };
  run_pipeline<kStages, 0, kByWarpgroups>(span.steps(), load, use);
}
