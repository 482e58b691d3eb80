#pragma once

// From a token's projections to the weights of its streams. The scalar code is the same for both
// vendors. Each takes the exponentials in its own way, between the two halves.

#include <stoker/portable.hpp>

#ifdef __CUDACC__
#define STOKER_UNROLL _Pragma("unroll")
#else
#define STOKER_UNROLL
#endif

namespace stoker {

// A token has kCount values: one for each stream's weight in the layer's input, one for the
// result's weight in each stream, and a matrix that mixes the streams.
template <int kStreams>
struct StreamWeights {
  static constexpr int kPost = kStreams;
  static constexpr int kMix = 2 * kStreams;
  static constexpr int kCount = kMix + kStreams * kStreams;

  STOKER_DEVICE float logit(int index, float projection) const {
    return projection * gains[index < kMix ? index / kStreams : 2] + bias[index];
  }

  // What to take the exponential of: the argument of a sigmoid, or a row's term of a softmax.
  STOKER_DEVICE static float exponent(int index, const float* logits) {
    if (index < kMix) return -logits[index];
    const float* row = logits + index / kStreams * kStreams;
    float largest = row[0];
    for (int j = 1; j < kStreams; ++j) largest = row[j] > largest ? row[j] : largest;
    return logits[index] - largest;
  }

  STOKER_DEVICE float input_weight(float exponential) const { return 1 / (1 + exponential) + eps; }
  STOKER_DEVICE float post_weight(float exponential) const {
    return post_factor / (1 + exponential);
  }

  // Turns the matrix's exponentials into a mix whose rows and columns each add up to about 1.
  STOKER_DEVICE void sinkhorn(float* matrix) const {
    normalize<kStreams, 1>(matrix, 0);
    STOKER_UNROLL
    for (int i = 0; i < kStreams * kStreams; ++i) matrix[i] += eps;
    for (uint32_t round = 0; round < rounds; ++round) {
      if (round > 0) normalize<kStreams, 1>(matrix, eps);
      normalize<1, kStreams>(matrix, eps);
    }
  }

  // Divides each row, or each column, by its sum plus `extra`.
  template <int kLineStep, int kStep>
  STOKER_DEVICE static void normalize(float* matrix, float extra) {
    STOKER_UNROLL
    for (int line = 0; line < kStreams; ++line) {
      float sum = extra;
      STOKER_UNROLL
      for (int i = 0; i < kStreams; ++i) sum += matrix[line * kLineStep + i * kStep];
      const float factor = 1 / sum;
      STOKER_UNROLL
      for (int i = 0; i < kStreams; ++i) matrix[line * kLineStep + i * kStep] *= factor;
    }
  }

  STOKER_GLOBAL const float* gains;
  STOKER_GLOBAL const float* bias;
  float eps;
  float post_factor;
  uint32_t rounds;
};

}  // namespace stoker
