#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/dependent_launch.cuh>
#include <stoker/narrow.cuh>
#include <stoker/pack.cuh>

namespace stoker {

// The packs of all rows are numbered in one run. Each is 16 bytes of y, and so lies within one
// block. A thread takes four, and loads them all before it uses any.
template <typename Format, bool kWhole, typename Scale, typename T>
__device__ __forceinline__ void expand_packs(const uint8_t* x, const Scale* scales, T* y,
                                             unsigned rows, unsigned cols, unsigned block_rows,
                                             unsigned block_cols, int64_t y_stride) {
  constexpr int kSteps = 4;
  constexpr int kSize = 16 / sizeof(T);
  constexpr int kPerByte = 8 / Format::kBits;
  const unsigned packs = (cols + kSize - 1) / kSize;
  const unsigned shift = block_cols == 0 ? 31 : __ffs(block_cols) - 1;
  const unsigned across = ((cols - 1) >> shift) + 1;
  // One wide division for the thread, and narrow ones from there.
  const uint64_t first = uint64_t{blockIdx.x} * kSteps * blockDim.x + threadIdx.x;
  const auto first_row = static_cast<unsigned>(first / packs);
  const auto first_pack = static_cast<unsigned>(first - uint64_t{first_row} * packs);

  Loaded<uint8_t, kSize / kPerByte> codes[kSteps];
  Scale scale[kSteps];
  unsigned row[kSteps], col[kSteps];
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const unsigned pack = first_pack + step * blockDim.x;
    row[step] = first_row + pack / packs;
    col[step] = pack % packs * kSize;
    if (row[step] >= rows) continue;
    codes[step] = load_up_to<kSize / kPerByte, kWhole>(
        x + (uint64_t{row[step]} * cols + col[step]) / kPerByte, (cols - col[step]) / kPerByte);
    scale[step] = scales[uint64_t{row[step] / block_rows} * across + (col[step] >> shift)];
  }
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    if (row[step] >= rows) return;
    const float factor = sizeof(Scale) == 1 ? decode_e8m0(scale[step]) : scale[step];
    Pack<float, kSize> values = decode<Format>(codes[step].unpack());
#pragma unroll
    for (int i = 0; i < kSize; ++i) values.values[i] *= factor;
    store_up_to<kWhole>(y + row[step] * y_stride + col[step], pack_cast<T>(values),
                        cols - col[step]);
  }
}

}  // namespace stoker

// Scale is float, or uint8_t for e8m0. A `block_cols` of 0 is the whole row.
template <typename Format, typename Scale, typename T>
__global__ void __launch_bounds__(256)
    dequantize(const uint8_t* x, const Scale* scales, T* y, unsigned rows, unsigned cols,
               unsigned block_rows, unsigned block_cols, int64_t y_stride) {
  using namespace stoker;
  constexpr int kSize = 16 / sizeof(T);
  follow_predecessor();
  if ((cols | y_stride) % kSize == 0 && aligned_for<Codes<Format, kSize>>(x) &&
      aligned_for<Pack<T, kSize>>(y)) {
    expand_packs<Format, true>(x, scales, y, rows, cols, block_rows, block_cols, y_stride);
  } else {
    expand_packs<Format, false>(x, scales, y, rows, cols, block_rows, block_cols, y_stride);
  }
}
