#pragma once

#include <stoker/portable.hpp>

namespace stoker {

// The elements of engram_hash's result, by their place in it.
struct NgramHashes {
  STOKER_DEVICE uint32_t columns() const { return (ngram - 1) * tables; }
  STOKER_DEVICE uint64_t count() const { return uint64_t{layers} * tokens * columns(); }

  STOKER_DEVICE int32_t operator[](uint64_t place) const {
    const uint64_t line = place / columns();
    const uint64_t layer = line / tokens, token = line % tokens;
    const auto column = static_cast<uint32_t>(place - line * columns());
    const int64_t size = sizes[layer * columns() + column];
    if (size <= 0 || (mask != nullptr && mask[token] != 0)) return -1;

    uint64_t hash = 0;  // Unsigned, so that the products may wrap.
    for (uint32_t i = 0; i < column / tables + 2; ++i) {
      hash ^= static_cast<uint64_t>(ids[token * ngram + i]) * multipliers[layer * ngram + i];
    }
    const int64_t rest = static_cast<int64_t>(hash) % size;
    return static_cast<int32_t>((rest < 0 ? rest + size : rest) +
                                offsets[layer * columns() + column]);
  }

  STOKER_GLOBAL const int32_t* ids;
  STOKER_GLOBAL const int64_t* multipliers;
  STOKER_GLOBAL const int32_t* sizes;
  STOKER_GLOBAL const int32_t* offsets;
  STOKER_GLOBAL const uint8_t* mask;  // Or null.
  uint32_t tokens;
  uint32_t layers;
  uint32_t ngram;
  uint32_t tables;
};

}  // namespace stoker
