#pragma once

// A block's share of a product on Ascend, with or without groups.

#include "fp4_sender.hpp"

namespace stoker {

// The rows of `a` come in segments, each with rows of one group and padding.
enum class Groups {
  none,        // One segment, and all of it.
  contiguous,  // `layout` has the group of each row.
  masked,      // A segment for each group, and `layout` has the number of rows in each.
  heads,       // A segment for each head, which has all m rows.
};

// In elements.
struct Strides {
  int64_t row, head;
};

struct Shape {
  __aicore__ static inline Shape dense(uint32_t m, uint32_t n, uint32_t k, uint32_t groups,
                                       uint32_t segment_rows) {
    return {m, n, k, groups, segment_rows, 1, {k, 0}, {n, 0}};
  }
  __aicore__ static inline Shape of_heads(uint32_t m, uint32_t n, uint32_t k, uint32_t heads,
                                          Strides of_a, Strides of_d) {
    return {m, n, k, heads, m, heads, of_a, of_d};
  }

  uint32_t m, n, k, groups, segment_rows, heads;
  Strides of_a, of_d;
};

template <typename Scale, bool kFp4>
using ScaleOfB = typename AscendC::Conditional<kFp4, uint8_t, Scale>::type;

struct Tile {
  uint32_t row, rows, column, columns, group;
};

// With e4m3, a scale of b serves kScaleRows rows. With kIsFp4, b has two e2m1 to an element.
template <typename Element, typename Result, typename ScaleType, uint32_t kScaleRowsOfB,
          bool kIsFp4 = false>
struct Operands {
  using T = Element;
  using Out = Result;
  using Scale = ScaleType;
  static constexpr uint32_t kScaleRows = kScaleRowsOfB;
  static constexpr bool kFp4 = kIsFp4;

  __gm__ T* a;
  __gm__ T* b;
  __gm__ Scale* a_scales;
  __gm__ ScaleOfB<Scale, kFp4>* b_scales;
  __gm__ Out* d;
  Shape shape;

  // What a tile needs of up to `depth` elements of k.
  __aicore__ inline Block<T> left(const Tile& tile, uint32_t first, uint32_t depth) const {
    return {a + tile.row * shape.of_a.row + tile.group * shape.of_a.head + first, tile.rows,
            at_most(depth, shape.k - first), static_cast<uint32_t>(shape.of_a.row)};
  }
  __aicore__ inline Block<T> right(const Tile& tile, uint32_t first, uint32_t depth) const {
    return part_of_b<1>(b, tile, first, depth);
  }
  // The same of an array that has one element for each kPer of b.
  template <uint32_t kPer, typename U>
  __aicore__ inline Block<U> part_of_b(__gm__ U* all, const Tile& tile, uint32_t first,
                                       uint32_t depth) const {
    return {all + ((uint64_t{tile.group} * shape.n + tile.column) * shape.k + first) / kPer,
            tile.columns, at_most(depth, shape.k - first) / kPer, shape.k / kPer};
  }
  __aicore__ inline Block<Out> result(const Tile& tile) const {
    return {d + tile.row * shape.of_d.row + tile.group * shape.of_d.head + tile.column, tile.rows,
            tile.columns, static_cast<uint32_t>(shape.of_d.row)};
  }
};

// Deals the tiles to the blocks in turn. An empty masked group has none, and so leaves no core
// idle. Whatever `layout` holds, the tiles lie inside the tensors.
template <Groups kGroups, uint32_t kTileN>
class Tiles {
 public:
  __aicore__ inline Tiles(const Shape& shape, __gm__ int32_t* layout)
      : shape_(shape), across_(divide_up(shape.n, kTileN)), place_(across_ + get_block_idx()) {
    if constexpr (kGroups == Groups::masked || kGroups == Groups::contiguous) {
      layout_ = global_tensor(layout, kGroups == Groups::masked ? shape.groups : shape.m);
    }
  }

  __aicore__ inline bool next(Tile& tile) {
    if constexpr (kGroups == Groups::contiguous) {
      while (!take_stretch(tile)) {
        if (!deal(rest_)) return false;
      }
      return true;
    } else {
      return deal(tile);
    }
  }

 private:
  __aicore__ inline bool deal(Tile& tile) {
    for (; place_ >= across_; place_ -= across_) {
      if (!next_rows()) return false;
    }
    tile = {row_, rows_, place_ * kTileN, at_most(kTileN, shape_.n - place_ * kTileN), group_};
    place_ += AscendC::GetBlockNum();
    return true;
  }

  __aicore__ inline bool next_rows() {
    row_ += rows_;
    while (row_ == end_) {
      row_ = kGroups == Groups::heads ? 0 : segment_ * shape_.segment_rows;
      if (row_ >= shape_.m || (kGroups == Groups::heads && segment_ == shape_.heads)) return false;
      end_ = row_ + open_segment(at_most(shape_.segment_rows, shape_.m - row_));
      ++segment_;
    }
    rows_ = at_most(kSide, end_ - row_);
    return true;
  }

  // Returns how many of the segment's rows to deal.
  __aicore__ inline uint32_t open_segment(uint32_t rows) {
    if constexpr (kGroups == Groups::masked || kGroups == Groups::heads) group_ = segment_;
    if constexpr (kGroups == Groups::masked) {
      const int32_t count = layout_.GetValue(segment_);
      return count > 0 ? at_most(rows, count) : 0;
    }
    return rows;
  }

  // A copy out of L0C cannot skip rows, so padding cuts a tile into stretches of one group. Only
  // the block that has the tile reads its indices.
  __aicore__ inline bool take_stretch(Tile& tile) {
    while (rest_.rows > 0) {
      tile = {rest_.row, 1, rest_.column, rest_.columns, group_of(rest_.row)};
      while (tile.rows < rest_.rows && group_of(tile.row + tile.rows) == tile.group) ++tile.rows;
      rest_.row += tile.rows;
      rest_.rows -= tile.rows;
      if (tile.group < shape_.groups) return true;
    }
    return false;
  }

  __aicore__ inline uint32_t group_of(uint32_t row) const { return layout_.GetValue(row); }

  Shape shape_;
  AscendC::GlobalTensor<int32_t> layout_;
  uint32_t across_;
  uint32_t place_;  // Of this block's next tile, counted from the first of the present rows.
  uint32_t segment_ = 0, group_ = 0, row_ = 0, rows_ = 0, end_ = 0;
  Tile rest_ = {};  // What take_stretch() has left of the last tile that was dealt.
};

}  // namespace stoker
