#pragma once

// sparse_attention on Hopper's pipeline, for 64 heads and 64 keys at a time.
//
// The producer gathers the keys as bf16. The first consumer multiplies them with the queries, and
// leaves the softmax's weights in shared memory. Both consumers then multiply those with the
// values, half of the columns each, since all 512 do not fit in one warpgroup's registers.

#include <stoker/pipeline.cuh>

#include "sparse_attention.cuh"

namespace stoker {

template <typename Main, typename Extra>
class PipelinedAttention {
 public:
  static constexpr int kHeads = 64;

  __device__ __forceinline__ explicit PipelinedAttention(void* shared)
      : shared_(*static_cast<Shared*>(shared)),
        queries_(shared_.barriers),
        weights_(shared_.barriers + 2),
        keys_(shared_.barriers + 4) {}

  __device__ __forceinline__ void init() const {
    queries_.init(1, 4);
    weights_.init(kWarpgroupThreads, 8);
    keys_.init(kWarpgroupThreads, 8);
  }

  // The first keys are gathered before the queries are loaded, since those must wait for the last
  // task's scores.
  __device__ __forceinline__ void produce(const TensorMap& q, const AttentionTask& task) {
    const int warp = uniform_warp() % 4;
    int tile = task.keys.first + warp / 2;
    int index = task.keys.index(tile);
#pragma unroll 1
    for (int step = 0; step < steps_of(task); ++step, tile += 2, keys_.advance()) {
      const int own_index = index;
      index = task.keys.index(tile + 2);
      if (kSame<Main, Extra> || tile < task.keys.main_tiles) {
        gather<Main>(task.keys.list_of(tile), own_index, warp);
      } else {
        gather<Extra>(task.keys.extra, own_index, warp);
      }
      if (step == 0 && warp == 0 && elect_one()) {
        Mbarrier& full = queries_.acquire(sizeof(shared_.queries));
#pragma unroll
        for (int part = 0; part < kParts; ++part) {
          load_tile(shared_.queries[part], q,
                    {static_cast<int>(task.token), task.first_head, part * 64}, full);
        }
        queries_.advance();
      }
    }
  }

  // Calls finish(head, maximum, total, for_pairs) for each of this lane's two heads, where
  // for_pairs is as HeadGroup's. `scale` gives scores in powers of two.
  template <typename Finish>
  __device__ __forceinline__ void consume(const AttentionTask& task, float scale, Finish finish) {
    const int warp = uniform_warp();
    const int row = warp % 4 * 16 + threadIdx.x % kWarpSize / 4;
    const int steps = steps_of(task);
    float sums[kLatentDim / 2 / 8][4] = {};
    // The maxima are finite, so that a tile of masked keys subtracts no infinity from another.
    Statistics own[2] = {{-FLT_MAX, 0}, {-FLT_MAX, 0}};
#pragma unroll 1
    for (int step = 0; step < steps; ++step, keys_.advance(), weights_.advance()) {
      keys_.wait();
      if (warp < 4) weigh(own, row, scale, step + 1 == steps);
      weights_.wait();
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Statistics next = shared_.statistics[row + 8 * half];
        const float factor = own[half].factor_to(next.maximum);
        own[half] = next;
#pragma unroll
        for (auto& four : sums) four[2 * half] *= factor, four[2 * half + 1] *= factor;
      }
      const uint8_t* values = shared_.keys[keys_.stage()][warp / 4 * 4];
      begin_wgmma(sums);
#pragma unroll
      for (int slice = 0; slice < 4; ++slice) {
        wgmma<Element, true>(sums, describe_tile(shared_.weights, slice),
                             describe_transposed(values, slice, sizeof(Part)), true);
      }
      commit_wgmma();
      wait_for_wgmma(sums);
      weights_.release(0);
      keys_.release(keys_.stage());
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      finish(task.first_head + row + 8 * half, own[half].maximum, own[half].total, [&](auto visit) {
#pragma unroll
        for (int j = 0; j < kLatentDim / 2 / 8; ++j) {
          visit(warp / 4 * (kLatentDim / 2) + j * 8 + threadIdx.x % 4 * 2, sums[j][2 * half],
                sums[j][2 * half + 1]);
        }
      });
    }
  }

 private:
  using Element = __nv_bfloat16;
  using Part = uint8_t[64 * 128];  // 64 columns of 64 rows, swizzled.
  static constexpr int kParts = Main::kDim / 64;
  static constexpr int kRows = 16;  // Keys that one warp gathers.

  struct alignas(8) Statistics {
    float maximum, total;

    __device__ __forceinline__ float factor_to(float greater) const {
      return greater == maximum ? 1 : exp2f(maximum - greater);
    }
  };

  // The template repeats its size.
  struct Shared {
    Part queries[kParts];
    Part keys[2][kParts];
    Part weights;
    Statistics statistics[kHeads];
    alignas(8) uint16_t valid[2][4];  // A bit for each key of a stage.
    Mbarrier barriers[8];
  };

  __device__ __forceinline__ static int steps_of(const AttentionTask& task) {
    return (task.keys.end - task.keys.first + 1) / 2;
  }

  // Fills this warp's rows of the stage, from half of the 32 indices that its lanes hold. A masked
  // key is never read, and becomes zeros.
  template <typename Record>
  __device__ __forceinline__ void gather(const KeyList& list, int index, int warp) {
    const int lane = threadIdx.x % kWarpSize;
    const int own_slot = static_cast<unsigned>(index) < list.slots ? index : -1;
    const unsigned valid = __ballot_sync(kAllLanes, own_slot >= 0) >> warp % 2 * kRows;
    const auto record_of = [&](int row) {
      const int slot = __shfl_sync(kAllLanes, own_slot, warp % 2 * kRows + row);
      return list.records + static_cast<size_t>(max(slot, 0)) * Record::kBytes;
    };
    const auto place = [&](int row, int chunk) {
      return shared_.keys[keys_.stage()][chunk / 8] + swizzled(warp * kRows + row, chunk % 8);
    };
    Mbarrier* full = nullptr;
    if constexpr (Record::kQuantized) {
      // A batch of loads is in flight at a time, and the first starts before the stage is empty.
      constexpr int kBatch = 8;
#pragma unroll 1
      for (int first = 0; first < kRows; first += kBatch) {
        EightCodes<Record> codes[kBatch][2] = {};
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const uint8_t* record = record_of(first + i);
          if ((valid >> (first + i) & 1) == 0) continue;
          codes[i][0] = EightCodes<Record>::from(record, lane);
          codes[i][1] = EightCodes<Record>::from(record, lane + kWarpSize);
        }
        if (first == 0) full = &keys_.acquire();
#pragma unroll
        for (int i = 0; i < 2 * kBatch; ++i) {
          codes[i / 2][i % 2].expand_to(place(first + i / 2, lane + i % 2 * kWarpSize));
        }
      }
    } else {
      full = &keys_.acquire();
#pragma unroll 4
      for (int row = 0; row < kRows; ++row) {
        const uint8_t* record = record_of(row);
#pragma unroll
        for (int first = 0; first < 8 * kParts; first += kWarpSize) {
          const int chunk = first + lane;
          if (chunk < 8 * kParts)
            copy_async(place(row, chunk), record + 16 * chunk, valid >> row & 1);
        }
      }
      commit_copies();
      wait_for_copies();
    }
    if (lane == 0) shared_.valid[keys_.stage()][warp] = valid;
    share_with_wgmma();
    full->arrive();
  }

  // One step of the online softmax. It leaves the weights and the new statistics in shared memory.
  __device__ __forceinline__ void weigh(const Statistics (&before)[2], int row, float scale,
                                        bool is_last) {
    float scores[8][4];
    queries_.wait();
    begin_wgmma(scores);
#pragma unroll
    for (int i = 0; i < 4 * kParts; ++i) {
      wgmma<Element>(scores, describe_tile(shared_.queries[i / 4], i % 4),
                     describe_tile(shared_.keys[keys_.stage()][i / 4], i % 4), i > 0);
    }
    commit_wgmma();
    const uint64_t valid =
        *reinterpret_cast<const uint64_t*>(shared_.valid[keys_.stage()]) >> threadIdx.x % 4 * 2;
    wait_for_wgmma(scores);
    if (is_last) {
      queries_.release(0);
      queries_.advance();
    }

    Statistics after[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float maximum = before[half].maximum;
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        float& score = scores[i / 2][2 * half + i % 2];
        score = (valid >> (i / 2 * 8 + i % 2) & 1) != 0 ? score * scale : -INFINITY;
        maximum = max_or_nan(maximum, score);
      }
      maximum = warp_max_or_nan<4>(maximum);
      float total = 0;
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        float& score = scores[i / 2][2 * half + i % 2];
        score = exp2f(score - maximum);
        total += score;
      }
      after[half] = {maximum,
                     before[half].total * before[half].factor_to(maximum) + warp_sum<4>(total)};
    }

    Mbarrier& full = weights_.acquire();
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int j = 0; j < 8; j += 2) {
      const auto pair = [&](int i) {
        return pack_pair<Element>(scores[j + i / 2][i % 2 * 2], scores[j + i / 2][i % 2 * 2 + 1]);
      };
      store_matrices(shared_.weights + swizzled(row / 16 * 16 + lane % 16, j + lane / 16),
                     {pair(0), pair(1), pair(2), pair(3)});
    }
    if (lane % 4 == 0) shared_.statistics[row] = after[0], shared_.statistics[row + 8] = after[1];
    share_with_wgmma();
    full.arrive();
  }

  Shared& shared_;
  Ring<1> queries_, weights_;
  Ring<2> keys_;
};

}  // namespace stoker

// In pass 0 the blocks take the tasks of sparse_attention in turn. Pass 1 is the same merge.
template <int kWidth, int kExtraWidth>
__global__ void __launch_bounds__(384, 1)
    pipelined_sparse_attention(const __grid_constant__ stoker::TensorMap q, const void* cache,
                               const int* indices, __nv_bfloat16* out, float* lse, float* workspace,
                               const float* sinks, const int* lengths, const void* extra_cache,
                               const int* extra_indices, const int* extra_lengths,
                               float* max_logits, float scale, unsigned tokens, unsigned heads,
                               unsigned top_k, unsigned slots, unsigned extra_top_k,
                               unsigned extra_slots, unsigned splits, unsigned pass) {
  using namespace stoker;
  using Attention = PipelinedAttention<KvRecord<kWidth>, KvRecord<kExtraWidth>>;
  extern __shared__ __align__(1024) char pipelined_attention_shared[];

  const size_t rows = static_cast<size_t>(tokens) * heads;
  const AttentionResults results{out, lse, max_logits, sinks};
  if (pass == 1) {
    follow_predecessor();
    return merge_splits(results, {workspace, rows * splits}, rows, heads, splits);
  }

  const auto for_tasks = [&](auto run) {
    const unsigned count = tokens * splits * ((heads + Attention::kHeads - 1) / Attention::kHeads);
    for (unsigned number = blockIdx.x; number < count; number += gridDim.x) {
      run(AttentionTask::of<Attention::kHeads>(
          number, heads, splits, {cache, indices, lengths, top_k, slots},
          {extra_cache, extra_indices, extra_lengths, extra_top_k, extra_slots}));
    }
  };
  Attention attention(pipelined_attention_shared);
  const auto consume = [&](const AttentionTask& task) {
    const bool leads = threadIdx.x < kWarpgroupThreads && threadIdx.x % 4 == 0;
    attention.consume(task, scale * kLog2E,
                      [&](int head, float maximum, float total, auto for_pairs) {
                        if (head >= static_cast<int>(heads)) return;
                        write_head(results, {workspace, rows * splits}, task, heads, splits, head,
                                   maximum, total, leads, for_pairs);
                      });
  };
  run_warpgroups<2, 1, 120>(
      [&] {
        prefetch(q);
        attention.init();
      },
      [&] { for_tasks([&](const AttentionTask& task) { attention.produce(q, task); }); },
      [&] { for_tasks(consume); });
}
