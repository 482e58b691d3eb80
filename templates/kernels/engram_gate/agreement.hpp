#pragma once

#include <stoker/portable.hpp>

namespace stoker {

// How well a stream agrees with its key. The gate is the sigmoid of this. `dot` is the sum of the
// products of both and of their weights.
STOKER_DEVICE float agreement(float dot, float x_squares, float k_squares, int32_t hidden,
                              float eps, float least) {
  const auto size = static_cast<float>(hidden);
  const float score =
      dot / (sqrt(x_squares / size + eps) * sqrt(k_squares / size + eps) * sqrt(size));
  const float magnitude = score < 0 ? -score : score;
  const float root = sqrt(magnitude < least ? least : magnitude);
  return score == 0 ? 0 : score < 0 ? -root : root;
}

}  // namespace stoker
