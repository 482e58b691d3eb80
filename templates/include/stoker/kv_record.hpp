#pragma once

// How a KV cache holds one token, for CUDA and Ascend C alike. The quantized records are
// FlashMLA's: 512 codes, and then a scale for each group of them.

#include <stoker/minifloat.hpp>

namespace stoker {

inline constexpr int kLatentDim = 512;

// kWidth is the cache's last dimension. Any but those below is a record of so many bf16.
template <int kWidth>
struct KvRecord {
  static constexpr bool kQuantized = false;
  static constexpr int kDim = kWidth;
  static constexpr int kBytes = 2 * kWidth;
};

template <typename Codes, int kGroupSize>
struct QuantizedKvRecord {
  using Format = Codes;
  static constexpr bool kQuantized = true;
  static constexpr int kDim = kLatentDim;
  static constexpr int kGroup = kGroupSize;
  static constexpr int kGroups = kDim / kGroup;
  static constexpr int kCodeBytes = kDim * Format::kBits / 8;
  static constexpr int kBytes = kCodeBytes + kGroups;
};

// Scales are e8m0.
template <>
struct KvRecord<528> : QuantizedKvRecord<E4M3, 32> {
  static constexpr float kLeastScale = 0x1p-13F;
};

// Scales are E4M3.
template <>
struct KvRecord<288> : QuantizedKvRecord<E2M1, 16> {
  static constexpr float kLeastScale = 0x1p-9F;
};

}  // namespace stoker
