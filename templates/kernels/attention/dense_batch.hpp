#pragma once

#include "operands.hpp"

namespace stoker {

// As PagedBatch, for one sequence whose cache is one page.
struct DenseBatch {
  static constexpr uint32_t sequences = 1;

  STOKER_DEVICE uint32_t start(uint32_t sequence) const { return sequence * tokens; }
  STOKER_DEVICE uint32_t keys(uint32_t /*sequence*/, uint32_t token) const {
    return PagedBatch::within(int64_t{positions[token]} + 1, page_size);
  }
  STOKER_DEVICE int32_t page(uint32_t /*sequence*/, uint32_t /*key*/) const { return 0; }
  STOKER_DEVICE uint32_t slot(uint32_t key) const { return key; }

  STOKER_GLOBAL const int32_t* positions;
  uint32_t tokens;
  uint32_t page_size;
};

template <typename T>
STOKER_DEVICE AttentionOperands<T> dense_operands(STOKER_GLOBAL T* q, STOKER_GLOBAL T* k,
                                                  STOKER_GLOBAL T* v, uint32_t heads,
                                                  uint32_t kv_heads, int64_t dim, float scale) {
  return {{q, 0, heads * dim, dim},
          {k, 0, kv_heads * dim, dim},
          {v, 0, kv_heads * dim, dim},
          heads,
          kv_heads,
          scale};
}

}  // namespace stoker
