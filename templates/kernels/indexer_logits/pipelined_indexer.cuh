#pragma once

#include <stoker/pipeline.cuh>

#include "scoring.cuh"

// indexer_logits on Hopper's pipeline, with any number of blocks. A task is one of `shares` shares
// of the keys of kTokens tokens, and the blocks take the tasks in turn.
//
// A stage has kStepKeys keys for each of the two consumers, so one reduces its heads while the
// other multiplies. The queries have a ring of their own, so the next task's are loaded early.
template <typename T, typename Scale, int kHeads, int kHeadDim, bool kRelative, bool kPaged,
          int kTokens, int kStages>
__global__ void __launch_bounds__(384, 1)
    pipelined_indexer_logits(const __grid_constant__ stoker::TensorMap q,
                             const __grid_constant__ stoker::TensorMap k, const Scale* k_scales,
                             const float* weights, const int* starts, const int* ends,
                             float* logits, const int* block_table, unsigned tokens, unsigned keys,
                             unsigned width, unsigned pages, unsigned table_width,
                             int64_t scale_page_stride, unsigned shares) {
  using namespace stoker;
  using I = Indexer<T, Scale, kHeads, kHeadDim, kRelative, kPaged, kTokens>;
  constexpr int kConsumers = 2;
  constexpr int kStageKeys = kConsumers * kStepKeys;
  using Product = BlockProduct<T, kStageKeys, I::kColumns, 4 * kConsumers, 1, 1, true>;

  extern __shared__ __align__(1024) char pipelined_indexer_shared[];
  char* const shared = pipelined_indexer_shared;
  const auto q_tile = [&](int stage, int part) {
    return shared + (stage * I::kParts + part) * I::kColumns * kRowBytes;
  };
  const auto k_tile = [&](int stage, int part, int consumer) {
    return q_tile(2, 0) +
           ((stage * I::kParts + part) * kStageKeys + consumer * kStepKeys) * kRowBytes;
  };
  Mbarrier* barriers = reinterpret_cast<Mbarrier*>(k_tile(kStages, 0, 0));
  Ring<2> queries(barriers);
  Ring<kStages> ring(barriers + Ring<2>::kBarriers);

  const I indexer{k_scales, weights, starts, ends,  logits,      block_table,
                  tokens,   keys,    width,  pages, table_width, scale_page_stride};
  const unsigned tasks = (tokens + kTokens - 1) / kTokens * shares;

  const auto load = [&](int first_token, const KeySpan& span) {
    Mbarrier& has_queries = queries.acquire(I::kParts * I::kColumns * kRowBytes);
#pragma unroll
    for (int part = 0; part < I::kParts; ++part) {
      load_tile(q_tile(queries.stage(), part), q, {first_token, 0, part * I::kDepth}, has_queries);
    }
    queries.advance();
    for (int first = span.begin; first < span.end; first += kStageKeys, ring.advance()) {
      // The copy engine gives zeros for page -1.
      int page[kConsumers];
#pragma unroll
      for (int i = 0; i < kConsumers; ++i) {
        page[i] = first + i * kStepKeys < span.end
                      ? indexer.page_of(first_token, first + i * kStepKeys)
                      : -1;
      }
      Mbarrier& full = ring.acquire(I::kParts * kStageKeys * kRowBytes);
#pragma unroll
      for (int at = 0; at < kConsumers * I::kParts; ++at) {
        const int i = at / I::kParts;
        const int part = at % I::kParts;
        load_tile(k_tile(ring.stage(), part, i), k,
                  {page[i], indexer.place_in_page(first + i * kStepKeys), part * I::kDepth}, full);
      }
    }
  };
  // One warp starts the copies, and the other three write the columns outside the ranges.
  const auto produce = [&] {
    constexpr int kFillers = kWarpgroupThreads - kWarpSize;
    const bool loads = uniform_warp() % 4 == 0;
    for (unsigned task = blockIdx.x; task < tasks; task += gridDim.x) {
      const int first_token = task / shares * kTokens;
      if (loads) {
        const KeySpan span = indexer.span_of(first_token, task % shares, shares);
        if (span.steps() > 0 && elect_one()) load(first_token, span);
      } else {
        const int thread = threadIdx.x % kWarpgroupThreads - kWarpSize;
        indexer.fill_outside(first_token, task % shares * kFillers + thread, shares * kFillers);
      }
    }
  };
  const auto consume = [&] {
    const int consumer = uniform_warp() / 4;
    for (unsigned task = blockIdx.x; task < tasks; task += gridDim.x) {
      const int first_token = task / shares * kTokens;
      const KeySpan span = indexer.span_of(first_token, task % shares, shares);
      if (span.steps() == 0) continue;
      HeadReducer<I, Product> reducer(indexer, Product{}, first_token);
      queries.wait();
      for (int first = span.begin; first < span.end; first += kStageKeys, ring.advance()) {
        reducer.prepare(first + consumer * kStepKeys, span.end);
        ring.wait();
        float dots[1][Product::kN][4];
#pragma unroll
        for (int part = 0; part < I::kParts; ++part) {
          start_wgmma<T>(dots[0], k_tile(ring.stage(), part, consumer),
                         q_tile(queries.stage(), part), part > 0);
        }
        wait_for_wgmma(dots[0]);
        ring.release(ring.stage());
        reducer.reduce(dots);
      }
      queries.release(queries.stage());
      queries.advance();
    }
  };
  run_warpgroups<kConsumers, 1, 56>(
      [&] {
        prefetch(q);
        prefetch(k);
        queries.init(1, 4 * kConsumers);
        ring.init(1, 4 * kConsumers);
      },
      produce, consume);
}
