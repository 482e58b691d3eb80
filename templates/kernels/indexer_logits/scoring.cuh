#pragma once

// What the indexer's two kernels share.
//
// A block keeps the heads of a few tokens in shared memory, as the columns of its products, and the
// keys pass by as their rows. So a thread has many heads of one key, and four threads have all.

#include <stoker/dtypes.cuh>
#include <stoker/reduce.cuh>

#include "block_product.cuh"

namespace stoker {

inline constexpr int kStepKeys = 64;  // Of one product. A page holds a multiple of it.

// The keys that a query scores, and the key of its first column.
struct KeyRange {
  int begin, end, origin;
};

// The keys from `begin` to `end` that a block scores.
struct KeySpan {
  int begin, end;

  __device__ int steps() const { return (max(end - begin, 0) + kStepKeys - 1) / kStepKeys; }
};

// A block takes kTokenCount tokens. Without kIsPaged, all keys are in one page.
template <typename Element, typename Scale, int kHeadCount, int kHeadDim, bool kRelative,
          bool kIsPaged, int kTokenCount>
struct Indexer {
  using T = Element;
  static constexpr int kHeads = kHeadCount;
  static constexpr int kDim = kHeadDim;
  static constexpr int kTokens = kTokenCount;
  static constexpr int kSlots = kHeads <= 16 ? 16 : kHeads <= 32 ? 32 : 64;  // Columns of a token.
  static constexpr int kColumns = kTokens * kSlots;
  static constexpr int kDepth = kRowBytes / sizeof(T);
  static constexpr int kParts = (kDim + kDepth - 1) / kDepth;  // Tiles along a head.
  static_assert(!kIsPaged || kTokens == 1);

  const Scale* k_scales;
  const float* weights;
  const int* starts;
  const int* ends;
  float* logits;
  const int* block_table;
  unsigned tokens, page_size, width, pages, table_width;
  int64_t scale_page_stride;

  __device__ __forceinline__ KeyRange range_of(unsigned token) const {
    if (token >= tokens) return {};
    const int keys = kIsPaged ? table_width * page_size : page_size;
    const int begin = min(max(starts[token], 0), keys);
    const int origin = kRelative ? begin : 0;
    return {begin, max(begin, min(ends[token], min(keys, origin + static_cast<int>(width)))),
            origin};
  }

  __device__ __forceinline__ float* row_of(int token) const {
    return logits + static_cast<size_t>(token) * width;
  }

  // One of several even shares of the keys that the tokens need. No step of it crosses a page.
  __device__ __forceinline__ KeySpan span_of(int first_token, int share, int shares) const {
    KeySpan all{0x7fffffff, 0};
#pragma unroll 1
    for (int token = first_token; token < first_token + kTokens; ++token) {
      const KeyRange range = range_of(token);
      if (range.begin < range.end) all = {min(all.begin, range.begin), max(all.end, range.end)};
    }
    if (all.end == 0) return {};
    if (kIsPaged) all.begin -= all.begin % kStepKeys;
    const int length = (all.steps() + shares - 1) / shares * kStepKeys;
    const int begin = all.begin + share * length;
    return {begin, min(begin + length, all.end)};
  }

  // Writes -inf to the columns outside the tokens' ranges, as the `thread`th of `threads`.
  __device__ __forceinline__ void fill_outside(int first_token, int thread, int threads) const {
#pragma unroll 1
    for (unsigned token = first_token; token < min(first_token + kTokens + 0U, tokens); ++token) {
      const KeyRange range = range_of(token);
      float* row = row_of(token);
      for (int i = thread; i < range.begin - range.origin; i += threads) row[i] = -INFINITY;
      for (unsigned i = range.end - range.origin + thread; i < width; i += threads)
        row[i] = -INFINITY;
    }
  }

  // Returns -1 if the table names no page.
  __device__ __forceinline__ int page_of(int token, int key) const {
    if (!kIsPaged) return 0;
    const unsigned page = block_table[static_cast<size_t>(token) * table_width + key / page_size];
    return page < pages ? static_cast<int>(page) : -1;
  }
  __device__ __forceinline__ int place_in_page(int key) const {
    return kIsPaged ? key % page_size : key;
  }
};

// Turns a warp's part of the products of kStepKeys keys into logits.
template <typename I, typename Product>
class HeadReducer {
 public:
  static constexpr int kM = Product::kM;
  static constexpr int kN = Product::kN;

  __device__ __forceinline__ HeadReducer(const I& indexer, const Product& product, int first_token)
      : indexer_(indexer),
        row_(product.row(0, is_second() ? 2 : 0) % kStepKeys),
        token_(first_token + product.warp_column / I::kSlots) {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) ranges_[i] = indexer.range_of(token_ + i);
#pragma unroll
    for (int i = 0; i < kN * 2; ++i) {
      const size_t token = token_ + i / 2 * 8 / I::kSlots;
      const int head = product.column(i / 2, i % 2) % I::kSlots;
      weights_[i / 2][i % 2] = token < indexer.tokens && head < I::kHeads
                                   ? indexer.weights[token * I::kHeads + head]
                                   : 0;
    }
  }

  // Starts to load the scales of the keys from `first` on, so call it before their product. Keys
  // from `end` on are left to another block.
  __device__ __forceinline__ void prepare(int first, int end) {
    key_ = first + row_, end_ = end;
    page_ = first < end ? indexer_.page_of(token_, first) : -1;
    if constexpr (sizeof(typename I::T) == 1) {
      const auto* scales = indexer_.k_scales + page_ * indexer_.scale_page_stride +
                           indexer_.place_in_page(first) + row_;
#pragma unroll
      for (int i = 0; i < kM; ++i) {
        scales_[i] = page_ >= 0 && key_ + 16 * i < end ? scale_value(scales[16 * i]) : 0;
      }
    }
  }

  __device__ __forceinline__ void reduce(const float (&dots)[kM][kN][4]) const {
#pragma unroll
    for (int at = 0; at < kM * kOwn; ++at) {
      const int i = at / kOwn;
      const int own = at % kOwn;
      float sums[4] = {};
#pragma unroll
      for (int j = own * I::kSlots / 8; j < (own + 1) * I::kSlots / 8; ++j) {
#pragma unroll
        for (int e = 0; e < 4; ++e) {
          // A slot without a head holds zeros, which would turn a key's infinity into a NaN.
          const bool is_head = j * 8 % I::kSlots + threadIdx.x % 4 * 2 + e % 2 < I::kHeads;
          if (is_head) sums[e] += max_or_nan(dots[i][j][e], 0) * weights_[j][e % 2];
        }
      }
      const float upper = sums[0] + sums[1];
      const float lower = sums[2] + sums[3];
      float sum =
          (is_second() ? lower : upper) + __shfl_xor_sync(~0U, is_second() ? upper : lower, 1);
      sum += __shfl_xor_sync(~0U, sum, 2);
      if constexpr (sizeof(typename I::T) == 1) sum *= scales_[i];
      const int key = key_ + 16 * i;
      if (threadIdx.x % 4 < 2 && key >= ranges_[own].begin && key < min(ranges_[own].end, end_)) {
        indexer_.row_of(token_ + own)[key - ranges_[own].origin] = page_ >= 0 ? sum : -INFINITY;
      }
    }
  }

 private:
  static constexpr int kOwn = kN * 8 / I::kSlots;  // Tokens of this warp.

  // Of a lane's two rows, even lanes finish the first and odd ones the second.
  __device__ __forceinline__ static bool is_second() { return threadIdx.x % 2 != 0; }

  const I& indexer_;
  const int row_;
  const int token_;
  KeyRange ranges_[kOwn];
  float weights_[kN][2];
  int key_, end_, page_;
  float scales_[kM];
};

}  // namespace stoker
