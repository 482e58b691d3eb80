#pragma once

// Attention for 16 rows of queries on the tensor cores. kParts neighbouring warps share them by
// columns.

#include <float.h>

#include <stoker/mma.cuh>
#include <stoker/pack.cuh>
#include <stoker/reduce.cuh>
#include <stoker/wgmma.cuh>

namespace stoker {

// One instruction, where exp2f takes four to keep the subnormal results that no softmax needs.
__device__ __forceinline__ float fast_exp2(float x) {
#ifdef __STOKER_HOST__
  return exp2f(x);
#else
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#endif
}

// One warp's part. Its columns of the queries and of the result stay in registers, so only the keys
// and the partial scores pass through shared memory. Every warp of the group adds up the same
// scores in the same order, and so has the same softmax.
//
// As in mma.cuh, a lane has two rows, which are `half` 0 and 1.
template <typename T, int kDim, int kValueDim, int kTileKeys, int kParts>
class QueryGroup {
 public:
  static constexpr int kRows = 16;
  static constexpr int kScoreTiles = kTileKeys / 8;
  using PartialScores = float4[kScoreTiles][kWarpSize];
  // For each half, a bit for each key of a tile that it sees.
  using Seen = unsigned[2][kTileKeys / kWarpSize];

  // Among the rows of the block.
  __device__ __forceinline__ static int row(int half) {
    return threadIdx.x / (kWarpSize * kParts) * kRows + lane() / 4 + half * 8;
  }

  // A null query is zeros. If `is_aligned`, both start at a multiple of 4 bytes.
  __device__ __forceinline__ QueryGroup(const T* const (&queries)[2], bool is_aligned) {
#pragma unroll
    for (int i = 0; i < kSteps * 4; ++i) {
      Loaded<T, 2> pair = {};
      if (queries[i % 2] != nullptr) {
        const T* from = queries[i % 2] + (part() * kDepth + i / 2 * 8 + lane() % 4 * 2);
        pair = is_aligned ? load_up_to<2, true>(from, 2) : load_up_to<2, false>(from, 2);
      }
      q_[i / 4][i % 4] = pair.words.values[0];
    }
  }

  // The whole block calls it. The pitches are the bytes from one row of a tile to the next. `scale`
  // gives scores in powers of two. With several parts, `exchange` has an element for each warp of
  // the block, and a barrier must come between two calls.
  template <int kKeyPitch, int kValuePitch>
  __device__ __forceinline__ void attend(const uint8_t* keys, const uint8_t* values,
                                         const Seen& seen, float scale, PartialScores* exchange) {
    float scores[kScoreTiles][4] = {};
    multiply_keys<kKeyPitch>(scores, keys + part() * kDepth * sizeof(T));
    if constexpr (kParts > 1) add_parts(scores, exchange);
    exponentiate<0>(scores, seen[0], scale);
    exponentiate<1>(scores, seen[1], scale);
    add_values<kValuePitch>(scores, values + part() * kColumns * sizeof(T));
  }

  // The same with wgmma, for which four warps with one part each must call it. Each 64 columns of
  // the keys, and of the values, are a tile as describe_tile() wants it.
  __device__ __forceinline__ void attend_as_warpgroup(const uint8_t* keys, const uint8_t* values,
                                                      const Seen& seen, float scale) {
    static_assert(kParts == 1);
    constexpr int kTileBytes = kTileKeys * 128;
    float scores[kScoreTiles][4] = {};
    begin_wgmma(scores);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      wgmma<T>(scores, q_[step], describe_tile(keys + step / 4 * kTileBytes, step % 4), step > 0);
    }
    commit_wgmma();
    wait_for_wgmma(scores);
    exponentiate<0>(scores, seen[0], scale);
    exponentiate<1>(scores, seen[1], scale);

    uint32_t weights[kTileKeys / 16][4];
#pragma unroll
    for (int step = 0; step < kTileKeys / 16; ++step) round_weights(weights[step], scores, step);
    auto& sums = reinterpret_cast<float (&)[kColumns / 8][4]>(sums_);
    begin_wgmma(sums);
#pragma unroll
    for (int step = 0; step < kTileKeys / 16; ++step) {
      wgmma<T, true>(sums, weights[step], describe_transposed(values, step, kTileBytes), true);
    }
    commit_wgmma();
    wait_for_wgmma(sums);
  }

  __device__ __forceinline__ float maximum(int half) const { return maximum_[half]; }
  // The whole warp calls it.
  __device__ __forceinline__ float total(int half) const { return warp_sum<4>(total_[half]); }
  // One lane of the group holds this for each row.
  __device__ __forceinline__ static bool leads() { return part() == 0 && lane() % 4 == 0; }

  // Calls visit(column, first, second) for each pair of a row's sums that this lane has.
  template <typename Visit>
  __device__ __forceinline__ void for_pairs(int half, Visit visit) const {
#pragma unroll
    for (int i = 0; i < kColumns / 8; ++i) {
      const float (&four)[4] = sums_[i / kStrip][i % kStrip];
      visit(part() * kColumns + i * 8 + lane() % 4 * 2, four[2 * half], four[2 * half + 1]);
    }
  }

 private:
  static constexpr int kColumns = kValueDim / kParts;        // Of the result.
  static constexpr int kStrip = kColumns % 32 == 0 ? 4 : 2;  // Runs of 8 columns in one mma().
  static constexpr int kDepth = kDim / kParts;
  static constexpr int kSteps = kDepth / 16;

  __device__ __forceinline__ static int lane() { return threadIdx.x % kWarpSize; }
  __device__ __forceinline__ static int part() { return threadIdx.x / kWarpSize % kParts; }

  template <int kPitch>
  __device__ __forceinline__ void multiply_keys(float (&scores)[kScoreTiles][4],
                                                const uint8_t* keys) const {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      uint32_t b[kScoreTiles][2];
#pragma unroll
      for (int j = 0; j < kScoreTiles; j += 2) {
        load_b(b[j], b[j + 1], [&](int row, int chunk) {
          return keys + (row * kPitch + chunk * 16) + (j * 8 * kPitch + step * 32);
        });
      }
      mma<T>(scores, q_[step], b);
    }
  }

  __device__ __forceinline__ static void add_parts(float (&scores)[kScoreTiles][4],
                                                   PartialScores* exchange) {
    PartialScores* group = exchange + threadIdx.x / kWarpSize - part();
#pragma unroll
    for (int j = 0; j < kScoreTiles; ++j) {
      group[part()][j][lane()] = {scores[j][0], scores[j][1], scores[j][2], scores[j][3]};
    }
    __syncthreads();
#pragma unroll
    for (int j = 0; j < kScoreTiles; ++j) {
      float4 sum = group[0][j][lane()];
#pragma unroll
      for (int other = 1; other < kParts; ++other) {
        const float4 term = group[other][j][lane()];
        sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
      }
      scores[j][0] = sum.x, scores[j][1] = sum.y, scores[j][2] = sum.z, scores[j][3] = sum.w;
    }
  }

  // One step of the online softmax.
  template <int kHalf>
  __device__ __forceinline__ void exponentiate(float (&scores)[kScoreTiles][4],
                                               const unsigned (&seen)[kTileKeys / kWarpSize],
                                               float scale) {
    constexpr int kFirst = 2 * kHalf;
    unsigned all_seen = ~0U;
#pragma unroll
    for (const unsigned word : seen) all_seen &= word;
#pragma unroll
    for (int i = 0; i < kScoreTiles * 2; ++i) scores[i / 2][kFirst + i % 2] *= scale;
    if (all_seen != ~0U) {
#pragma unroll
      for (int i = 0; i < kScoreTiles * 2; ++i) {
        const unsigned own = seen[i / 8] >> lane() % 4 * 2;
        if ((own >> (i / 2 % 4 * 8 + i % 2) & 1) == 0) scores[i / 2][kFirst + i % 2] = -INFINITY;
      }
    }
    float maximum = maximum_[kHalf];
#pragma unroll
    for (const auto& four : scores) {
      maximum = max_or_nan(maximum, max_or_nan(four[kFirst], four[kFirst + 1]));
    }
    maximum = warp_max_or_nan<4>(maximum);
    if (maximum != maximum_[kHalf]) {
      const float factor = fast_exp2(maximum_[kHalf] - maximum);
      maximum_[kHalf] = maximum;
      total_[kHalf] *= factor;
#pragma unroll
      for (int i = 0; i < kColumns / 4; ++i)
        sums_[i / 2 / kStrip][i / 2 % kStrip][kFirst + i % 2] *= factor;
    }
#pragma unroll
    for (int i = 0; i < kScoreTiles * 2; ++i) {
      float& score = scores[i / 2][kFirst + i % 2];
      score = fast_exp2(score - maximum);
      total_[kHalf] += score;
    }
  }

  // Two tiles of scores lie in a warp's registers just as one left operand does.
  __device__ __forceinline__ static void round_weights(uint32_t (&a)[4],
                                                       const float (&weights)[kScoreTiles][4],
                                                       int step) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float (&four)[4] = weights[2 * step + i / 2];
      a[i] = pack_pair<T>(four[i % 2 * 2], four[i % 2 * 2 + 1]);
    }
  }

  template <int kPitch>
  __device__ __forceinline__ void add_values(const float (&weights)[kScoreTiles][4],
                                             const uint8_t* values) {
#pragma unroll
    for (int step = 0; step < kTileKeys / 16; ++step) {
      uint32_t a[4];
      round_weights(a, weights, step);
#pragma unroll
      for (int strip = 0; strip < kColumns / 8 / kStrip; ++strip) {
        uint32_t b[kStrip][2];
#pragma unroll
        for (int j = 0; j < kStrip; j += 2) {
          load_b_transposed(b[j], b[j + 1], [&](int row, int chunk) {
            return values + (row * kPitch + chunk * 16) +
                   (step * 16 * kPitch + (strip * kStrip + j) * 16);
          });
        }
        mma<T>(sums_[strip], a, b);
      }
    }
  }

  uint32_t q_[kSteps][4];
  float sums_[kColumns / 8 / kStrip][kStrip][4] = {};
  // Finite, so that a tile of masked keys subtracts no infinity from another.
  float maximum_[2] = {-FLT_MAX, -FLT_MAX};
  float total_[2] = {};  // Of this lane's keys.
};

}  // namespace stoker
