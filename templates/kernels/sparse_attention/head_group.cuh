#pragma once

// Attention for 16 heads, which kParts neighbouring warps share by columns.

#include <float.h>

#include <stoker/kv_record.hpp>
#include <stoker/mma.cuh>
#include <stoker/reduce.cuh>

#include "key_tiles.cuh"

namespace stoker {

// One warp's part. Its columns of the queries and of the result stay in registers, so only the keys
// and the partial scores pass through shared memory. Every warp of the group adds up the same
// scores in the same order, and so has the same softmax.
//
// As in mma.cuh, a lane has two rows: `half` 0 and 1 are heads lane / 4 and lane / 4 + 8.
template <int kDim, int kParts>
class HeadGroup {
 public:
  static constexpr int kHeads = 16;
  static constexpr int kColumns = kLatentDim / kParts;  // Of the result.
  static constexpr int kScoreTiles = kTileKeys / 8;
  using PartialScores = float4[kScoreTiles][kWarpSize];

  // Heads from `heads` on are zeros.
  __device__ __forceinline__ HeadGroup(const __nv_bfloat16* q, int heads) {
#pragma unroll
    for (int i = 0; i < kSteps * 4; ++i) {
      const int head = lane() / 4 + i % 2 * 8;
      const int column = part() * kDepth + i / 2 * 8 + lane() % 4 * 2;
      q_[i / 4][i % 4] =
          head < heads ? *reinterpret_cast<const uint32_t*>(q + head * kDim + column) : 0;
    }
  }

  // The whole block calls it. `scale` gives scores in powers of two, and `exchange` has an element
  // for each warp of the block.
  template <int kPitch>
  __device__ __forceinline__ void attend(const uint8_t* tile, unsigned valid, float scale,
                                         PartialScores* exchange) {
    float scores[kScoreTiles][4] = {};
    multiply_keys<kPitch>(scores, tile + part() * kDepth * sizeof(Element));
    add_parts(scores, exchange);
    valid >>= lane() % 4 * 2;
#pragma unroll
    for (int i = 0; i < kScoreTiles * 4; ++i) {
      float& score = scores[i / 4][i % 4];
      score = (valid >> (i / 4 * 8 + i % 2) & 1) != 0 ? score * scale : -INFINITY;
    }
    exponentiate<0>(scores);
    exponentiate<1>(scores);
    add_values<kPitch>(scores, tile + part() * kColumns * sizeof(Element));
  }

  __device__ __forceinline__ float maximum(int half) const { return maximum_[half]; }
  // The whole warp calls it.
  __device__ __forceinline__ float total(int half) const { return warp_sum<4>(total_[half]); }
  // One lane of the group holds this for each head.
  __device__ __forceinline__ static bool leads() { return part() == 0 && lane() % 4 == 0; }

  // Calls visit(column, first, second) for each pair of a head's sums that this lane has.
  template <typename Visit>
  __device__ __forceinline__ void for_pairs(int half, Visit visit) const {
#pragma unroll
    for (int i = 0; i < kColumns / 8; ++i) {
      const float (&four)[4] = sums_[i / 4][i % 4];
      visit(part() * kColumns + i * 8 + lane() % 4 * 2, four[2 * half], four[2 * half + 1]);
    }
  }

 private:
  using Element = __nv_bfloat16;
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
      mma<Element>(scores, q_[step], b);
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
  __device__ __forceinline__ void exponentiate(float (&scores)[kScoreTiles][4]) {
    constexpr int kFirst = 2 * kHalf;
    float maximum = maximum_[kHalf];
#pragma unroll
    for (const auto& four : scores) {
      maximum = max_or_nan(maximum, max_or_nan(four[kFirst], four[kFirst + 1]));
    }
    maximum = warp_max_or_nan<4>(maximum);
    if (maximum != maximum_[kHalf]) {
      const float factor = exp2f(maximum_[kHalf] - maximum);
      maximum_[kHalf] = maximum;
      total_[kHalf] *= factor;
#pragma unroll
      for (int i = 0; i < kColumns / 4; ++i) sums_[i / 8][i / 2 % 4][kFirst + i % 2] *= factor;
    }
#pragma unroll
    for (int i = 0; i < kScoreTiles * 2; ++i) {
      float& score = scores[i / 2][kFirst + i % 2];
      score = exp2f(score - maximum);
      total_[kHalf] += score;
    }
  }

  // Two tiles of scores lie in a warp's registers just as one left operand does.
  template <int kPitch>
  __device__ __forceinline__ void add_values(const float (&weights)[kScoreTiles][4],
                                             const uint8_t* values) {
#pragma unroll
    for (int step = 0; step < kTileKeys / 16; ++step) {
      uint32_t a[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float (&four)[4] = weights[2 * step + i / 2];
        a[i] = pack_pair<Element>(four[i % 2 * 2], four[i % 2 * 2 + 1]);
      }
#pragma unroll
      for (int strip = 0; strip < kColumns / 32; ++strip) {
        uint32_t b[4][2];
#pragma unroll
        for (int j = 0; j < 4; j += 2) {
          load_b_transposed(b[j], b[j + 1], [&](int row, int chunk) {
            return values + (row * kPitch + chunk * 16) +
                   (step * 16 * kPitch + strip * 64 + j * 16);
          });
        }
        mma<Element>(sums_[strip], a, b);
      }
    }
  }

  uint32_t q_[kSteps][4];
  float sums_[kColumns / 32][4][4] = {};
  // Finite, so that a tile of masked keys subtracts no infinity from another.
  float maximum_[2] = {-FLT_MAX, -FLT_MAX};
  float total_[2] = {};  // Of this lane's keys.
};

}  // namespace stoker
