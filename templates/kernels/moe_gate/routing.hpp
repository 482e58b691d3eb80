#pragma once

namespace stoker {

enum class Scoring { sigmoid, softmax, sqrtsoftplus };

// The params of moe_gate.
template <int Experts, int TopK, Scoring Function, bool Biased, int Groups, int TopGroups,
          int GroupTop, bool Normalize>
struct Routing {
  static constexpr int kExperts = Experts;
  static constexpr int kTopK = TopK;
  static constexpr Scoring kScoring = Function;
  static constexpr bool kBiased = Biased;
  // Groups of which all are chosen are as good as one.
  static constexpr int kGroups = TopGroups < Groups ? Groups : 1;
  static constexpr int kGroupSize = Experts / kGroups;
  static constexpr int kTopGroups = TopGroups;
  static constexpr int kGroupTop = GroupTop;
  static constexpr bool kNormalize = Normalize;
};

// What a NaN or minus infinity counts as, which puts it above the experts that are ruled out.
constexpr float kLowestScore = -3.402823466e38F;
// Added to the sum of a token's weights, which may have vanished.
constexpr float kLeastWeightSum = 1e-20F;

}  // namespace stoker
