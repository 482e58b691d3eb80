#pragma once

#include <stoker/dependent_launch.cuh>
#include <stoker/dtypes.cuh>
#include <stoker/pack.cuh>

namespace stoker {

// A null `from` stands for a row of zeros.
template <int kSize, typename T>
__device__ __forceinline__ void copy_row(T* to, const T* __restrict__ from, uint32_t cols) {
#pragma unroll 4
  for (uint32_t column = threadIdx.x * kSize; column < cols; column += blockDim.x * kSize) {
    store_pack(to + column, from ? load_pack<kSize>(from + column) : Pack<T, kSize>{});
  }
}

}  // namespace stoker

// One block for each token. An id outside the table gives zeros.
template <typename T>
__global__ void embedding(const T* table, const int32_t* ids, T* y, int32_t first_id, uint32_t,
                          uint32_t vocab, uint32_t cols) {
  constexpr int kSize = 16 / sizeof(T);
  stoker::follow_predecessor();
  const int64_t row = int64_t{ids[blockIdx.x]} - first_id;
  const T* from = row >= 0 && row < vocab ? table + row * cols : nullptr;
  T* to = y + uint64_t{blockIdx.x} * cols;
  if (cols % kSize == 0 && stoker::aligned_for<stoker::Pack<T, kSize>>(table, y)) {
    stoker::copy_row<kSize>(to, from, cols);
  } else {
    stoker::copy_row<1>(to, from, cols);
  }
}
