#pragma once

// The online softmax of some heads of one token, on a vector core. A row is one head.

#include <kernel_operator.h>

#include <stoker/ascend/cube.hpp>
#include <stoker/ascend/rows.hpp>
#include <stoker/kv_record.hpp>

#include "key_tiles.hpp"

namespace stoker {

// Each starts at the first of the rows. `sinks` and `max_logits` may be null.
struct AttentionResults {
  __gm__ bfloat16_t* out;
  __gm__ float* lse;
  __gm__ float* max_logits;
  __gm__ float* sinks;
};

// What one split has found.
struct PartialResults {
  __gm__ float* sums;
  __gm__ float* maxima;
  __gm__ float* totals;
};

class Accumulator {
 public:
  static constexpr uint32_t kBufferBytes = 8192;  // What it needs of each queue's buffers.

  // `rows` is 8, 16 or 32.
  __aicore__ inline Accumulator(AscendC::TPipe& pipe, InQueue& in, OutQueue& out, uint32_t rows)
      : in_(in),
        out_(out),
        rows_(rows),
        sums_(local_tensor<float>(pipe, rows * kLatentDim)),
        folded_(local_tensor<float>(pipe, rows * kLanes)),
        maxima_(local_tensor<float>(pipe, kLanes)),
        totals_(local_tensor<float>(pipe, kLanes)),
        latest_(local_tensor<float>(pipe, kLanes)),
        factors_(local_tensor<float>(pipe, kLanes)),
        spread_factors_(local_tensor<float>(pipe, rows * kBlockFloats)),
        spread_(local_tensor<float>(pipe, rows * kBlockFloats)),
        has_keys_(local_tensor<uint16_t>(pipe, kLanes / 16)) {
    if constexpr (!cube::kHasDirectPaths) scores_ = local_tensor<float>(pipe, rows * kTileKeys);
  }

  // Only the first `used` rows are read from GM or written to it.
  __aicore__ inline void reset(uint32_t used) {
    used_ = used;
    AscendC::Duplicate(sums_, 0.0F, rows_ * kLatentDim);
    AscendC::Duplicate(totals_, 0.0F, kLanes);
    // Finite, so that a tile of masked keys subtracts no infinity from another.
    AscendC::Duplicate(maxima_, -__FLT_MAX__, kLanes);
    vector_barrier();
  }

  // Turns a tile's scores, which it overwrites, into weights. add() must follow with their product.
  __aicore__ inline AscendC::LocalTensor<bfloat16_t> weigh(
      const AscendC::LocalTensor<float>& scores, const KeyMask& mask, float scale) {
    constexpr uint32_t kRowBlocks = kTileKeys / kBlockFloats;
    const AscendC::BinaryRepeatParams fold(1, 1, 1, 8, kRowBlocks, kRowBlocks);
    AscendC::Muls(scores, scores, scale, rows_ * kTileKeys);
    vector_barrier();
    for (uint32_t i = 0; i < kTileKeys / kLanes; ++i) {
      uint64_t lanes[2] = {mask.words[i], 0};
      if (lanes[0] != 0)
        AscendC::Duplicate(scores[i * kLanes], -kInfinity, lanes, rows_, 1, kRowBlocks);
    }
    vector_barrier();
    AscendC::Max(folded_, scores, scores[kLanes], kAll, rows_, fold);
    vector_barrier();
    AscendC::WholeReduceMax(latest_, folded_, int32_t{kLanes}, rows_, 1, 1, 8,
                            AscendC::ReduceOrder::ORDER_ONLY_VALUE);
    vector_barrier();
    raise_maxima(latest_);

    spread(spread_, maxima_, rows_);
    for (uint32_t key = 0; key < kTileKeys; key += kLanes) {
      AscendC::Sub(scores[key], scores[key], spread_, kAll, rows_, by_rows(kTileKeys));
    }
    vector_barrier();
    AscendC::Exp(scores, scores, rows_ * kTileKeys);
    vector_barrier();
    AscendC::Add(folded_, scores, scores[kLanes], kAll, rows_, fold);
    vector_barrier();
    AscendC::WholeReduceSum(latest_, folded_, int32_t{kLanes}, rows_, 1, 1, 8);
    vector_barrier();
    AscendC::FusedMulAdd(totals_, factors_, latest_, rows_);
    const AscendC::LocalTensor<bfloat16_t> weights = folded_.ReinterpretCast<bfloat16_t>();
    convert(weights, scores, rows_ * kTileKeys);
    return weights;
  }

  __aicore__ inline AscendC::LocalTensor<bfloat16_t> weigh(
      const AscendC::GlobalTensor<float>& scores, const KeyMask& mask, float scale) {
    load(scores_, scores, rows_ * kTileKeys);
    hand_over<AscendC::HardEvent::MTE2_V>();
    return weigh(scores_, mask, scale);
  }

  __aicore__ inline void add(const AscendC::LocalTensor<float>& product) {
    add_columns(product, 0, kLatentDim);
  }

  __aicore__ inline void add(const AscendC::GlobalTensor<float>& product) {
    stream(product, false);
  }

  __aicore__ inline void merge(const PartialResults& partial) {
    fetch(in_, global_tensor(partial.maxima, used_), used_);
    fetch(in_, global_tensor(partial.totals, used_), used_);
    AscendC::LocalTensor<float> maxima = in_.DeQue<float>();
    AscendC::LocalTensor<float> totals = in_.DeQue<float>();
    raise_maxima(maxima);
    exp_of_difference(latest_, maxima, maxima_);
    spread(spread_, latest_, rows_);
    AscendC::Mul(totals, totals, latest_, rows_);
    vector_barrier();
    AscendC::FusedMulAdd(totals_, factors_, totals, rows_);
    vector_barrier();
    in_.FreeTensor(maxima);
    in_.FreeTensor(totals);
    stream(global_tensor(partial.sums, used_ * kLatentDim), true);
  }

  __aicore__ inline void write(const PartialResults& partial) {
    hand_over<AscendC::HardEvent::V_MTE3>();
    store(global_tensor(partial.sums, used_ * kLatentDim), sums_, used_ * kLatentDim);
    store(global_tensor(partial.maxima, used_), maxima_, used_);
    store(global_tensor(partial.totals, used_), totals_, used_);
    hand_over<AscendC::HardEvent::MTE3_V>();
  }

  __aicore__ inline void write(const AttentionResults& results) {
    AscendC::CompareScalar(has_keys_.ReinterpretCast<uint8_t>(), totals_, 0.0F,
                           AscendC::CMPMODE::EQ, kLanes);
    AscendC::Ln(latest_, totals_, rows_);
    vector_barrier();
    AscendC::Not(has_keys_, has_keys_, kLanes / 16);
    AscendC::Add(latest_, latest_, maxima_, rows_);
    vector_barrier();
    write_statistic(results.lse, latest_, kInfinity);
    if (results.max_logits != nullptr) write_statistic(results.max_logits, maxima_, -kInfinity);

    if (results.sinks != nullptr) {
      fetch(in_, global_tensor(results.sinks, used_), used_);
      AscendC::LocalTensor<float> sinks = in_.DeQue<float>();
      exp_of_difference(latest_, sinks, maxima_);
      in_.FreeTensor(sinks);
      AscendC::Add(totals_, totals_, latest_, rows_);
      vector_barrier();
    }
    // A row without keys has sums of zero, which any number leaves so.
    or_if_no_keys(latest_, totals_, 1.0F);
    AscendC::Duplicate(factors_, 1.0F, rows_);
    vector_barrier();
    AscendC::Div(factors_, factors_, latest_, rows_);
    vector_barrier();
    spread(spread_, factors_, rows_);
    scale_rows(sums_, kLatentDim);

    constexpr uint32_t kAtOnce = kBufferBytes / sizeof(bfloat16_t);
    const uint32_t size = used_ * kLatentDim;
    for (uint32_t done = 0; done < size; done += kAtOnce) {
      const uint32_t count = at_most(kAtOnce, size - done);
      const AscendC::LocalTensor<bfloat16_t> part = out_.AllocTensor<bfloat16_t>();
      convert(part, sums_[done], count);
      send(out_, global_tensor(results.out + done, count), part, count);
    }
  }

 private:
  static constexpr uint32_t kLanes = kRepeatFloats;
  static constexpr uint64_t kAll = kLanes;  // As a mask.
  static constexpr float kInfinity = __builtin_inff();

  // For one repeat in each row of `pitch` floats, with that row's block of a spread operand.
  __aicore__ static inline AscendC::BinaryRepeatParams by_rows(uint32_t pitch) {
    return AscendC::BinaryRepeatParams(1, 1, 0, pitch / kBlockFloats, pitch / kBlockFloats, 1);
  }

  __aicore__ inline void scale_rows(const AscendC::LocalTensor<float>& matrix,
                                    uint32_t columns) const {
    for (uint32_t column = 0; column < columns; column += kLanes) {
      AscendC::Mul(matrix[column], matrix[column], spread_, kAll, rows_, by_rows(columns));
    }
    vector_barrier();
  }

  __aicore__ inline void exp_of_difference(const AscendC::LocalTensor<float>& to,
                                           const AscendC::LocalTensor<float>& a,
                                           const AscendC::LocalTensor<float>& b) const {
    AscendC::Sub(to, a, b, rows_);
    vector_barrier();
    AscendC::Exp(to, to, rows_);
    vector_barrier();
  }

  // Leaves the factors that bring the totals and sums to the new maxima.
  __aicore__ inline void raise_maxima(const AscendC::LocalTensor<float>& found) {
    AscendC::Max(latest_, found, maxima_, rows_);
    vector_barrier();
    exp_of_difference(factors_, maxima_, latest_);
    AscendC::DataCopy(maxima_, latest_, rows_);
    spread(spread_factors_, factors_, rows_);
  }

  __aicore__ inline void add_columns(const AscendC::LocalTensor<float>& terms, uint32_t first,
                                     uint32_t columns) {
    const AscendC::BinaryRepeatParams strides(1, 0, 1, kLatentDim / kBlockFloats, 1,
                                              columns / kBlockFloats);
    for (uint32_t column = 0; column < columns; column += kLanes) {
      AscendC::FusedMulAdd(sums_[first + column], spread_factors_, terms[column], kAll, rows_,
                           strides);
    }
    vector_barrier();
  }

  // Adds rows from GM, some columns at a time.
  __aicore__ inline void stream(const AscendC::GlobalTensor<float>& terms, bool scaled) {
    if (used_ == 0) return;
    const uint32_t columns = kBufferBytes / sizeof(float) / rows_;
    const Rectangle shape{used_, columns, kLatentDim, columns};
    fetch(in_, terms, shape);
    for (uint32_t first = 0; first < kLatentDim; first += columns) {
      if (first + columns < kLatentDim) fetch(in_, terms[first + columns], shape);
      AscendC::LocalTensor<float> part = in_.DeQue<float>();
      if (scaled) scale_rows(part, columns);
      add_columns(part, first, columns);
      in_.FreeTensor(part);
    }
  }

  __aicore__ inline void or_if_no_keys(const AscendC::LocalTensor<float>& to,
                                       const AscendC::LocalTensor<float>& values,
                                       float otherwise) const {
    AscendC::Select(to, has_keys_.ReinterpretCast<uint8_t>(), values, otherwise,
                    AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE, rows_);
    vector_barrier();
  }

  __aicore__ inline void write_statistic(__gm__ float* to,
                                         const AscendC::LocalTensor<float>& values,
                                         float without_keys) {
    const AscendC::LocalTensor<float> chosen = out_.AllocTensor<float>();
    or_if_no_keys(chosen, values, without_keys);
    send(out_, global_tensor(to, used_), chosen, used_);
  }

  InQueue& in_;
  OutQueue& out_;
  uint32_t rows_;
  uint32_t used_ = 0;
  AscendC::LocalTensor<float> sums_, folded_, scores_;
  AscendC::LocalTensor<float> maxima_, totals_, latest_, factors_;  // A number for each row.
  AscendC::LocalTensor<float> spread_factors_, spread_;             // A block for each row.
  AscendC::LocalTensor<uint16_t> has_keys_;                         // A bit for each row.
};

}  // namespace stoker
