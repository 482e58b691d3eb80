#pragma once

// For matrices in GM whose rows start any number of elements apart.

#include <stoker/ascend/rows.hpp>

namespace stoker {

// `rows` is at least 1.
template <typename T>
__aicore__ inline AscendC::GlobalTensor<T> global_matrix(__gm__ T* address, uint64_t rows,
                                                         uint64_t cols, int64_t stride) {
  return global_tensor(address, (rows - 1) * stride + cols);
}

// How many of `wanted` rows one copy can move. It counts the bytes between two rows in 32 bits
// without a sign, so rows that are far apart, or that overlap, go one at a time.
__aicore__ constexpr uint32_t rows_per_copy(uint32_t wanted, uint64_t cols, int64_t stride) {
  return static_cast<uint64_t>(stride) - cols < (uint64_t{1} << 29) ? wanted : 1;
}

// `rows` is no more than rows_per_copy() allows.
__aicore__ constexpr Rectangle strided_rectangle(uint32_t rows, uint32_t cols, int64_t stride,
                                                 uint32_t ub_pitch) {
  return {rows, cols, rows > 1 ? static_cast<uint32_t>(stride) : cols, ub_pitch};
}

}  // namespace stoker
