#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdint.h>

#include <stoker/dependent_launch.cuh>
#include <stoker/reduce.cuh>

#include "routing.hpp"

// One warp routes one token, in registers. A lane's i-th item is number 32 * i + lane.

namespace stoker {

// Keys are in the order of their scores, which lets one instruction find a warp's best. The key 0
// is below all others, and marks what cannot be chosen.
__device__ __forceinline__ unsigned key_of(float score) {
  const unsigned bits = __float_as_uint(score);
  return static_cast<int>(bits) < 0 ? ~bits : bits | 0x80000000;
}

__device__ __forceinline__ float score_of(unsigned key) {
  return __uint_as_float(static_cast<int>(key) < 0 ? key & 0x7fffffff : ~key);
}

// Rules out the best item, or the first of equals, and returns its number.
template <int kEach>
__device__ __forceinline__ unsigned take_best(unsigned (&keys)[kEach], unsigned lane) {
  unsigned key = keys[0];
  unsigned item = lane;
#pragma unroll
  for (int i = 1; i < kEach; ++i) {
    if (keys[i] > key) item = i * kWarpSize + lane;
    key = max(key, keys[i]);
  }
  const bool is_best = key == warp_max(key);
  const unsigned winner = ~warp_max(is_best ? ~item : 0U);
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    if (i * kWarpSize + lane == winner) keys[i] = 0;
  }
  return winner;
}

// Past the last expert, a logit is minus infinity.
template <Scoring kScoring, int kEach>
__device__ __forceinline__ void score_logits(float (&values)[kEach]) {
  float shift = values[0];
  float sum = 0;
  if constexpr (kScoring == Scoring::softmax) {
#pragma unroll
    for (int i = 1; i < kEach; ++i) shift = fmaxf(shift, values[i]);
    shift = warp_max(shift);
  }
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    float& value = values[i];
    if constexpr (kScoring == Scoring::softmax) {
      value = expf(value - shift);
      sum += value;
    } else if constexpr (kScoring == Scoring::sigmoid) {
      value = __fdividef(1, 1 + expf(-value));  // A division has a branch, which delays the loads.
    } else {
      value = sqrtf(fmaxf(value, 0) + log1pf(expf(-fabsf(value))));
    }
  }
  if constexpr (kScoring == Scoring::softmax) {
    const float factor = __frcp_rn(warp_sum(sum));
#pragma unroll
    for (int i = 0; i < kEach; ++i) values[i] *= factor;
  }
}

template <typename R, int kEach>
__device__ __forceinline__ float group_score(const unsigned (&keys)[kEach], unsigned lane,
                                             unsigned group) {
  unsigned first = 0;
  unsigned second = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const unsigned key = (i * kWarpSize + lane) / R::kGroupSize == group ? keys[i] : 0;
    second = max(second, min(first, key));
    first = max(first, key);
  }
  const unsigned best = warp_max(first);
  if constexpr (R::kGroupTop == 1) return score_of(best);
  const bool is_shared = __popc(__ballot_sync(kAllLanes, first == best)) > 1;
  const unsigned next = warp_max(first == best ? second : first);
  return score_of(best) + score_of(is_shared ? best : next);
}

template <typename R, int kEach>
__device__ __forceinline__ void keep_best_groups(unsigned (&keys)[kEach], unsigned lane) {
  unsigned group_key[1] = {};
#pragma unroll 8
  for (unsigned group = 0; group < R::kGroups; ++group) {
    const float score = group_score<R>(keys, lane, group);
    if (lane == group) group_key[0] = key_of(score);
  }
  uint64_t chosen = 0;
#pragma unroll 8
  for (int i = 0; i < R::kTopGroups; ++i) chosen |= 1U << take_best(group_key, lane);
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    if ((chosen >> (i * kWarpSize + lane) / R::kGroupSize & 1) == 0) keys[i] = 0;
  }
}

}  // namespace stoker

// Without the 1, ptxas spills a token of many experts to make room for more blocks.
template <typename T, typename R, int kThreads>
__global__ void __launch_bounds__(kThreads, 1)
    moe_gate(const T* __restrict__ logits, const float* __restrict__ bias,
             float* __restrict__ weights, int* __restrict__ expert_ids, float scale,
             unsigned tokens) {
  using namespace stoker;
  constexpr int kEach = (R::kExperts + kWarpSize - 1) / kWarpSize;
  follow_predecessor();
  const unsigned lane = threadIdx.x % kWarpSize;
  const uint64_t token = uint64_t{blockIdx.x} * (kThreads / kWarpSize) + threadIdx.x / kWarpSize;
  if (token >= tokens) return;

  float scores[kEach];
  float biases[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const unsigned expert = i * kWarpSize + lane;
    const bool exists = expert < R::kExperts;
    scores[i] = exists ? float(logits[token * R::kExperts + expert]) : __uint_as_float(0xff800000);
    biases[i] = exists && R::kBiased ? bias[expert] : 0;
  }
  score_logits<R::kScoring>(scores);
  unsigned keys[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const float biased = fmaxf(__fadd_rn(scores[i], biases[i]), kLowestScore);
    keys[i] = i * kWarpSize + lane < R::kExperts ? key_of(biased) : 0;
  }
  if constexpr (R::kGroups > 1) keep_best_groups<R>(keys, lane);

  // Lane k ends up with the k-th choice.
  unsigned expert = 0;
#pragma unroll 8
  for (unsigned k = 0; k < R::kTopK; ++k) {
    const unsigned winner = take_best(keys, lane);
    if (lane == k) expert = winner;
  }
  float weight = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const float score = __shfl_sync(kAllLanes, scores[i], expert % kWarpSize);
    if (lane < R::kTopK && expert / kWarpSize == i) weight = score;
  }
  if constexpr (R::kNormalize) weight /= warp_sum(weight) + kLeastWeightSum;
  if (lane < R::kTopK) {
    weights[token * R::kTopK + lane] = weight * scale;
    expert_ids[token * R::kTopK + lane] = static_cast<int>(expert);
  }
}
