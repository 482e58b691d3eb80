#pragma once

// GatherMask: packs the elements that a pattern of bits chooses.

#include "tensors.h"

namespace AscendC {

struct GatherMaskParams {
  GatherMaskParams() = default;
  GatherMaskParams(uint8_t src_block, uint16_t repeats, uint16_t src_repeat, uint8_t pattern_repeat)
      : src0BlockStride(src_block),
        repeatTimes(repeats),
        src0RepeatStride(src_repeat),
        src1RepeatStride(pattern_repeat) {}

  uint8_t src0BlockStride = 1;
  uint16_t repeatTimes = 0;
  uint16_t src0RepeatStride = 8;
  uint8_t src1RepeatStride = 8;
};

namespace model {

template <typename T>
CompactCall compaction(const LocalTensor<T>& dst, const LocalTensor<T>& src, bool counts,
                       uint32_t count, const GatherMaskParams& p) {
  return {dst.span(),
          {src.span(), p.src0BlockStride, p.src0RepeatStride},
          counts ? count : static_cast<uint32_t>(kRepeatBytes / sizeof(T)),
          p.repeatTimes};
}

}  // namespace model

// With `counts`, each repeat has `count` elements. Otherwise it has 256 bytes.
template <typename T, typename U>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& pattern,
                bool counts, uint32_t count, const GatherMaskParams& p, uint64_t& kept,
                STOKER_HOST_SITE("GatherMask")) {
  static_assert(std::is_unsigned_v<U> && sizeof(U) == sizeof(T),
                "the pattern must be unsigned, and as wide as the elements");
  auto call = model::compaction(dst, src, counts, count, p);
  call.pattern = {pattern.span(), 1, p.src1RepeatStride};
  call.kept = &kept;
  model::machine().run(site, call);
}

// Patterns 1 and 2 take one of every two elements, 3 to 6 one of every four, and 7 all.
template <typename T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t pattern, bool counts,
                uint32_t count, const GatherMaskParams& p, uint64_t& kept,
                STOKER_HOST_SITE("GatherMask")) {
  auto call = model::compaction(dst, src, counts, count, p);
  call.built_in = pattern;
  call.kept = &kept;
  model::machine().run(site, call);
}

}  // namespace AscendC
