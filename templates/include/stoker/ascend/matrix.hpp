#pragma once

// Arithmetic on all rows of a matrix of floats in UB at once. Each repeat of an instruction is one
// row, so there is one instruction for every 64 columns. Each function ends with a barrier.

#include <kernel_operator.h>

#include <stoker/ascend/rows.hpp>

namespace stoker {

constexpr uint32_t kMaxMatrixRows = 255;
constexpr uint32_t kMaxMatrixPitch = 255 * kBlockFloats;  // A matrix of one row has no such limit.

struct Matrix {
  __aicore__ inline uint8_t repeats() const { return static_cast<uint8_t>(rows); }
  __aicore__ inline uint8_t stride() const {
    return rows > 1 ? static_cast<uint8_t>(pitch / kBlockFloats) : 0;
  }

  uint32_t rows;
  uint32_t cols;
  uint32_t pitch;  // A multiple of 8.
};

enum class Operator { add, sub, mul, div, min, max };

namespace matrix_detail {

using Floats = AscendC::LocalTensor<float>;

// Up to 64 columns of each row.
template <Operator kOperator>
__aicore__ inline void apply(const Floats& to, const Floats& a, const Floats& b, uint32_t cols,
                             const Matrix& shape, uint8_t b_block_stride, uint8_t b_row_stride) {
  const uint64_t mask = at_most(kRepeatFloats, cols);
  const uint8_t rows = shape.repeats();
  const AscendC::BinaryRepeatParams strides(1, 1, b_block_stride, shape.stride(), shape.stride(),
                                            b_row_stride);
  if constexpr (kOperator == Operator::add) AscendC::Add(to, a, b, mask, rows, strides);
  if constexpr (kOperator == Operator::sub) AscendC::Sub(to, a, b, mask, rows, strides);
  if constexpr (kOperator == Operator::mul) AscendC::Mul(to, a, b, mask, rows, strides);
  if constexpr (kOperator == Operator::div) AscendC::Div(to, a, b, mask, rows, strides);
  if constexpr (kOperator == Operator::min) AscendC::Min(to, a, b, mask, rows, strides);
  if constexpr (kOperator == Operator::max) AscendC::Max(to, a, b, mask, rows, strides);
}

}  // namespace matrix_detail

// to[r][c] = from[r][c] OP row[c]
template <Operator kOperator>
__aicore__ inline void with_row(const AscendC::LocalTensor<float>& to,
                                const AscendC::LocalTensor<float>& from,
                                const AscendC::LocalTensor<float>& row, const Matrix& shape) {
  for (uint32_t col = 0; col < shape.cols; col += kRepeatFloats) {
    matrix_detail::apply<kOperator>(to[col], from[col], row[col], shape.cols - col, shape, 1, 0);
  }
  vector_barrier();
}

// to[r][c] = from[r][c] OP column[r]. `spare` has room for 8 floats a row, and it and `column` for
// a multiple of 8 rows.
template <Operator kOperator>
__aicore__ inline void with_column(const AscendC::LocalTensor<float>& to,
                                   const AscendC::LocalTensor<float>& from,
                                   const AscendC::LocalTensor<float>& column,
                                   const AscendC::LocalTensor<float>& spare, const Matrix& shape) {
  spread(spare, column, shape.rows);
  for (uint32_t col = 0; col < shape.cols; col += kRepeatFloats) {
    matrix_detail::apply<kOperator>(to[col], from[col], spare, shape.cols - col, shape, 0, 1);
  }
  vector_barrier();
}

// column[r] = the sum or the maximum of row r. Rows of more than 64 columns are overwritten.
template <Operator kOperator>
__aicore__ inline void reduce_rows(const AscendC::LocalTensor<float>& column,
                                   const AscendC::LocalTensor<float>& from, const Matrix& shape) {
  static_assert(kOperator == Operator::add || kOperator == Operator::max);
  for (uint32_t col = kRepeatFloats; col < shape.cols; col += kRepeatFloats) {
    matrix_detail::apply<kOperator>(from, from, from[col], shape.cols - col, shape, 1,
                                    shape.stride());
    vector_barrier();
  }
  const auto mask = static_cast<int32_t>(at_most(kRepeatFloats, shape.cols));
  if constexpr (kOperator == Operator::add) {
    AscendC::WholeReduceSum(column, from, mask, shape.repeats(), 1, 1, shape.stride());
  } else {
    AscendC::WholeReduceMax(column, from, mask, shape.repeats(), 1, 1, shape.stride(),
                            AscendC::ReduceOrder::ORDER_ONLY_VALUE);
  }
  vector_barrier();
}

// Sets what lies between the end of each row and its pitch.
__aicore__ inline void fill_padding(const AscendC::LocalTensor<float>& matrix, float value,
                                    const Matrix& shape) {
  if (shape.cols == shape.pitch) return;
  for (uint32_t col = shape.cols / kBlockFloats * kBlockFloats; col < shape.pitch;
       col += kRepeatFloats) {
    const uint32_t kept = shape.cols > col ? shape.cols - col : 0;
    const uint64_t inside = ~uint64_t{0} >> (64 - at_most(kRepeatFloats, shape.pitch - col));
    uint64_t mask[2] = {inside >> kept << kept, 0};
    AscendC::Duplicate(matrix[col], value, mask, shape.repeats(), 1, shape.stride());
  }
  vector_barrier();
}

}  // namespace stoker
