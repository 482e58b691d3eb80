#pragma once

// The product of e4m3 matrices. The cube core sends the sums of each 128 elements of k, and its
// vector cores scale them and add them up, half the rows each.

#include "scaling.hpp"
#include "tiles.hpp"

namespace stoker {

template <typename O, typename Schedule>
__aicore__ inline void send_products(AscendC::TPipe& pipe, const ChannelMemory& memory,
                                     const O& all, Schedule& tiles) {
  using T = typename AscendC::Conditional<O::kFp4, bfloat16_t, Operand<uint8_t>>::type;
  // MTE2 is fastest with rows of 512 bytes.
  constexpr uint32_t kDepth = sizeof(T) > 1 ? kSide : 4 * kSide;
  AscendC::TQue<AscendC::TPosition::A1, 1> l1;
  pipe.InitBuffer(l1, 2, 2 * kSide * kDepth * sizeof(T));
  OperandReceiver<uint8_t, T> operands(memory);
  SumSender sender(pipe, memory);

  for (Tile tile; tiles.next(tile);) {
    for (uint32_t first = 0; first < all.shape.k; first += kDepth) {
      AscendC::LocalTensor<T> both = l1.AllocTensor<T>();
      const cube::Matrix<T> a{both, cube::padded(tile.rows)};
      const cube::Matrix<T> b{both[kSide * kDepth], cube::padded(tile.columns)};
      operands.stage(a, all.left(tile, first, kDepth));
      operands.stage(b, all.right(tile, first, kDepth));
      l1.EnQue(both);
      both = l1.DeQue<T>();
      const uint32_t depth = at_most(kDepth, all.shape.k - first);
      for (uint32_t done = 0; done < depth; done += kSide) {
        sender.send_product(a.from(0, done), b.from(0, done), tile.rows, tile.columns,
                            at_most(kSide, depth - done));
      }
      l1.FreeTensor(both);
    }
  }
  sender.close();
}

template <typename O>
class ScaledSums {
 public:
  __aicore__ inline ScaledSums(AscendC::TPipe& pipe, const ChannelMemory& memory, const O& all)
      : all_(all),
        blocks_(divide_up(all.shape.k, kSide)),
        operands_(pipe, memory),
        receiver_(pipe, memory),
        a_scales_(pipe),
        b_scales_(pipe),
        down_(make_offsets(pipe, kHeld)),
        in_b_(kByColumn ? down_ : make_offsets(pipe, 0)),
        of_a_(local_tensor<float>(pipe, kSide / 2)),
        of_b_(local_tensor<float>(pipe, kSide)),
        spread_(local_tensor<float>(pipe, kSide / 2 * kBlockFloats)) {
    pipe.InitBuffer(out_, 1, kSquare / 2 * sizeof(Out));
    if constexpr (!kIsFloat) totals_ = local_tensor<float>(pipe, kSquare / 2);
  }

  __aicore__ inline void add_up(const Tile& tile) {
    const mix::Half own(tile.rows);
    const AscendC::LocalTensor<float> totals = kIsFloat ? out_.AllocTensor<float>() : totals_;
    if (own.rows > 0) AscendC::Duplicate(totals, 0.0F, own.rows * kSide);
    vector_barrier();
    widen(tile, 0);
    for (uint32_t block = 0; block < blocks_; ++block) {
      if (block + 1 < blocks_) widen(tile, block + 1);
      if (own.rows > 0) pick_scales(tile, own, block);
      AscendC::LocalTensor<float> sums = receiver_.receive(own);
      if (own.rows > 0) add_scaled(totals, sums, own.rows, tile.columns);
      receiver_.release(sums);
    }

    AscendC::LocalTensor<Out> result;
    if constexpr (kIsFloat) {
      result = totals;
    } else {
      result = out_.AllocTensor<Out>();
      if (own.rows > 0) convert(result, totals, own.rows * kSide);
    }
    if (own.rows == 0) return out_.FreeTensor(result);
    const Block<Out> to = all_.result(tile);
    send(out_, to.tensor()[uint64_t{own.first} * to.pitch], result,
         Rectangle{own.rows, tile.columns, to.pitch, kSide});
  }

  __aicore__ inline void close() { operands_.close(); }

 private:
  using Out = typename O::Out;
  static constexpr bool kIsFloat = sizeof(Out) == sizeof(float);
  static constexpr bool kByColumn = O::kScaleRows == 1 && !O::kFp4;
  static constexpr uint32_t kHeld = 32;  // Scales of a row that are in UB at a time.

  __aicore__ inline void widen(const Tile& tile, uint32_t block) {
    const uint32_t first = block * kSide;
    if constexpr (O::kFp4) {
      operands_.template send_widened<E4M3>(all_.left(tile, first, kSide));
      operands_.template send_widened<E2M1>(
          all_.template part_of_b<2>(all_.b, tile, first, kSide),
          all_.template part_of_b<kFp4ScaleBlock>(all_.b_scales, tile, first, kSide));
    } else {
      operands_.send_widened(all_.left(tile, first, kSide));
      operands_.send_widened(all_.right(tile, first, kSide));
    }
  }

  // Leaves each row's factor in spread_, and with kByColumn each column's in of_b_.
  __aicore__ inline void pick_scales(const Tile& tile, const mix::Half& own, uint32_t block) {
    if (block % kHeld == 0) {
      const uint32_t count = at_most(kHeld, blocks_ - block);
      const uint32_t heads = all_.shape.heads;
      const uint64_t a_row = uint64_t{tile.row + own.first} * heads + tile.group % heads;
      a_scales_.read({all_.a_scales + a_row * blocks_ + block, own.rows, count, heads * blocks_},
                     kHeld);
      if constexpr (!O::kFp4) {
        const uint64_t b_row = uint64_t{tile.group} * divide_up(all_.shape.n, O::kScaleRows) +
                               tile.column / O::kScaleRows;
        b_scales_.read(
            {all_.b_scales + b_row * blocks_ + block, kByColumn ? tile.columns : 1, count, blocks_},
            kHeld);
      }
    }
    const uint32_t base = block % kHeld * sizeof(float);
    AscendC::Gather(of_a_, a_scales_.values(), down_, base, own.rows);
    if constexpr (!O::kFp4) {  // Fp4Sender has applied the scales of FP4.
      AscendC::Gather(of_b_, b_scales_.values(), in_b_, base, kByColumn ? tile.columns : own.rows);
    }
    vector_barrier();
    if constexpr (O::kScaleRows > 1) {
      AscendC::Mul(of_a_, of_a_, of_b_, own.rows);
      vector_barrier();
    }
    spread(spread_, of_a_, own.rows);
  }

  __aicore__ inline void add_scaled(const AscendC::LocalTensor<float>& totals,
                                    const AscendC::LocalTensor<float>& sums, uint32_t rows,
                                    uint32_t columns) {
    for (uint32_t at = 0; at < columns; at += kRepeatFloats) {
      const uint64_t lanes = at_most(kRepeatFloats, columns - at);
      if constexpr (kByColumn) {
        AscendC::Mul(sums[at], sums[at], of_b_[at], lanes, rows, by_columns());
        vector_barrier();
      }
      AscendC::MulAddDst(totals[at], sums[at], spread_, lanes, rows, by_rows());
    }
    vector_barrier();
  }

  O all_;
  uint32_t blocks_;
  typename AscendC::Conditional<O::kFp4, Fp4Sender, OperandSender<uint8_t>>::type operands_;
  SumReceiver receiver_;
  ScaleTable<typename O::Scale, kSide / 2 * kHeld> a_scales_;
  ScaleTable<typename O::Scale, (kByColumn ? kSide : 1) * kHeld> b_scales_;
  AscendC::LocalTensor<uint32_t> down_, in_b_;
  AscendC::LocalTensor<float> of_a_, of_b_, spread_, totals_;
  OutQueue out_;
};

template <typename O, typename Schedule>
__aicore__ inline void multiply_scaled(const O& all, Schedule tiles, __gm__ float* workspace) {
  AscendC::TPipe pipe;
  const ChannelMemory memory(pipe, workspace);
  if ASCEND_IS_AIC {
    send_products(pipe, memory, all, tiles);
  }
  if ASCEND_IS_AIV {
    ScaledSums<O> sums(pipe, memory, all);
    for (Tile tile; tiles.next(tile);) sums.add_up(tile);
    sums.close();
  }
}

}  // namespace stoker
