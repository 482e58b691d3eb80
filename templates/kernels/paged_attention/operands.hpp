#pragma once

// What the CUDA and Ascend C sources of paged_attention and attention know of a call.

#include <stoker/portable.hpp>

namespace stoker {

// A row for each head of each slot of each page.
template <typename T>
struct HeadRows {
  STOKER_DEVICE STOKER_GLOBAL T* at(uint32_t page, uint32_t slot, uint32_t head) const {
    return data + (page * page_stride + slot * slot_stride + head * head_stride);
  }

  STOKER_GLOBAL T* data;
  int64_t page_stride;
  int64_t slot_stride;
  int64_t head_stride;
};

template <typename T>
struct AttentionOperands {
  STOKER_DEVICE uint32_t group() const { return heads / kv_heads; }

  HeadRows<T> q;  // One page, with a slot for each token.
  HeadRows<T> k;
  HeadRows<T> v;
  uint32_t heads;
  uint32_t kv_heads;
  float scale;  // 0 stands for one over the square root of a key's width.
};

// A batch says which keys each token sees, and where they lie. Whatever its tensors hold, it names
// only tokens and slots that exist. `attention` has another with the same functions.
struct PagedBatch {
  // The first token of a sequence, or with `sequences` the end of the last.
  STOKER_DEVICE uint32_t start(uint32_t sequence) const {
    return within(query_starts[sequence], tokens);
  }
  STOKER_DEVICE uint32_t keys(uint32_t sequence, uint32_t token) const {
    const int64_t later = causal ? int64_t{start(sequence + 1)} - token - 1 : 0;
    return within(lengths[sequence] - later, int64_t{max_pages} * page_size);
  }
  // Negative if the table names no page of the cache.
  STOKER_DEVICE int32_t page(uint32_t sequence, uint32_t key) const {
    const int32_t page = block_table[uint64_t{sequence} * max_pages + key / page_size];
    return static_cast<uint32_t>(page) < pages ? page : -1;
  }
  STOKER_DEVICE uint32_t slot(uint32_t key) const { return key % page_size; }

  STOKER_DEVICE static uint32_t within(int64_t value, int64_t most) {
    return static_cast<uint32_t>(value < 0 ? 0 : value < most ? value : most);
  }

  STOKER_GLOBAL const int32_t* block_table;
  STOKER_GLOBAL const int32_t* query_starts;
  STOKER_GLOBAL const int32_t* lengths;
  uint32_t tokens;
  uint32_t sequences;
  uint32_t max_pages;
  uint32_t pages;
  uint32_t page_size;
  bool causal;
};

// The first tokens of a batch's sequences, as they are or in other units. Both rise.
struct TokenUnits {
  STOKER_DEVICE uint64_t first(uint32_t /*sequence*/, uint32_t start) const { return start; }
};

// The last sequence that starts at or before `unit`, or 0 if none does.
template <typename Batch, typename Units>
STOKER_DEVICE uint32_t sequence_at(const Batch& batch, const Units& units, uint64_t unit) {
  uint32_t low = 0;
  for (uint32_t high = batch.sequences; high - low > 1;) {
    const uint32_t middle = low + (high - low) / 2;
    (units.first(middle, batch.start(middle)) <= unit ? low : high) = middle;
  }
  return low;
}

// Whether a token belongs to any sequence. Those that pad a batch do not.
template <typename Batch>
STOKER_DEVICE bool is_in(const Batch& batch, uint32_t token) {
  return batch.start(0) <= token && token < batch.start(batch.sequences);
}

}  // namespace stoker
