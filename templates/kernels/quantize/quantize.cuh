#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/narrow.cuh>
#include <stoker/pack.cuh>
#include <stoker/reduce.cuh>

namespace stoker {

// What a thread does to its packs of 32 bytes. Without kWhole, they are loaded and stored by single
// elements. Scale is float, or uint8_t for e8m0.
template <typename T, typename Format, typename Scale, bool kPowerOfTwo, bool kWhole>
struct Quantizer {
  static constexpr int kSize = 32 / sizeof(T);
  using Input = Loaded<T, kSize>;

  __device__ __forceinline__ Input load(uint64_t row, unsigned col) const {
    return load_up_to<kSize, kWhole>(x + row * x_stride + col, cols - col);
  }

  // Magnitudes are compared by their bits, which puts a NaN above every number.
  __device__ __forceinline__ static unsigned largest(const Input& pack, unsigned so_far = 0) {
    const Pack<float, kSize> values = pack_cast<float>(pack.unpack());
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      so_far = max(so_far, __float_as_uint(values.values[i]) & 0x7fffffffU);
    }
    return so_far;
  }

  // Returns what to multiply the block by.
  __device__ __forceinline__ float set_scale(uint64_t block, unsigned largest, bool writes) const {
    const float magnitude = __uint_as_float(max(largest, __float_as_uint(kLeastBlockMaximum)));
    float scale = __fdiv_rn(magnitude, Format::kLargest);
    const unsigned exponent = encode_e8m0(scale);
    if constexpr (kPowerOfTwo) scale = __uint_as_float(exponent << 23);
    if (writes) scales[block] = sizeof(Scale) == 1 ? Scale(exponent) : Scale(scale);
    return __frcp_rn(scale);
  }

  __device__ __forceinline__ void store(uint64_t row, unsigned col, const Input& pack,
                                        float factor) const {
    constexpr int kPerByte = 8 / Format::kBits;
    Pack<float, kSize> values = pack_cast<float>(pack.unpack());
#pragma unroll
    for (int i = 0; i < kSize; ++i) values.values[i] = __fmul_rn(values.values[i], factor);
    store_up_to<kWhole>(y + (row * cols + col) / kPerByte, encode<Format>(values),
                        (cols - col) / kPerByte);
  }

  const T* x;
  uint8_t* y;
  Scale* scales;
  unsigned rows;
  unsigned cols;
  int64_t x_stride;
};

// Blocks of one row and up to 256 columns. Neighbouring lanes share one, and each lane is in two.
template <int kBlockCols, int kThreads, typename Q>
__device__ __forceinline__ void quantize_small_blocks(const Q& q) {
  constexpr int kSteps = 2;
  constexpr int kLanes = kBlockCols / Q::kSize;
  constexpr int kTeams = kThreads / kLanes;
  const unsigned across = (q.cols + kBlockCols - 1) / kBlockCols;
  const unsigned lane = threadIdx.x % kLanes;
  const uint64_t first = uint64_t{blockIdx.x} * (kSteps * kTeams) + threadIdx.x / kLanes;
  typename Q::Input packs[kSteps] = {};
  uint64_t row[kSteps];
  unsigned col[kSteps];
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const uint64_t block = first + step * kTeams;
    row[step] = block / across;
    col[step] = static_cast<unsigned>(block - row[step] * across) * kBlockCols + lane * Q::kSize;
    if (row[step] < q.rows && col[step] < q.cols) packs[step] = q.load(row[step], col[step]);
  }
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const unsigned largest = warp_max<kLanes>(Q::largest(packs[step]));
    if (row[step] >= q.rows || col[step] >= q.cols) continue;
    q.store(row[step], col[step], packs[step],
            q.set_scale(first + step * kTeams, largest, lane == 0));
  }
}

// One block of scale for each block of threads. With kHold it stays in registers, and otherwise it
// is read twice, the second time from the cache.
template <int kBlockRows, int kBlockCols, int kThreads, bool kHold, typename Q>
__device__ __forceinline__ void quantize_large_block(const Q& q,
                                                     unsigned (&partial)[kThreads / kWarpSize]) {
  constexpr int kSteps = (kBlockRows * kBlockCols / Q::kSize + kThreads - 1) / kThreads;
  constexpr int kUnrolled = kHold ? kSteps : 2;
  const unsigned width = kBlockCols != 0 ? kBlockCols : q.cols;
  const unsigned across = (q.cols + width - 1) / width;
  const uint64_t top = uint64_t{blockIdx.x / across} * kBlockRows;
  const unsigned left = blockIdx.x % across * width;
  const unsigned packs = (width + Q::kSize - 1) / Q::kSize;
  const auto for_own_packs = [&](auto visit) {
    const unsigned steps = (kBlockRows * packs + kThreads - 1) / kThreads;
#pragma unroll kUnrolled
    for (unsigned step = 0; step < steps; ++step) {
      const unsigned at = step * kThreads + threadIdx.x;
      const uint64_t row = top + (kBlockRows == 1 ? 0 : at / packs);
      const unsigned col = left + (kBlockRows == 1 ? at : at % packs) * Q::kSize;
      if (at < kBlockRows * packs && row < q.rows && col < q.cols) {
        visit(kHold ? step : 0, row, col);
      }
    }
  };

  typename Q::Input held[kHold ? kSteps : 1] = {};
  if constexpr (kHold) {
    for_own_packs([&](int slot, uint64_t row, unsigned col) { held[slot] = q.load(row, col); });
  }
  unsigned largest = 0;
  for_own_packs([&](int slot, uint64_t row, unsigned col) {
    largest = Q::largest(kHold ? held[slot] : q.load(row, col), largest);
  });
  const float factor = q.set_scale(blockIdx.x, block_max(largest, partial), threadIdx.x == 0);
  for_own_packs([&](int slot, uint64_t row, unsigned col) {
    q.store(row, col, kHold ? held[slot] : q.load(row, col), factor);
  });
}

}  // namespace stoker

// A kBlockCols of 0 is the whole row.
template <typename T, typename Format, typename Scale, bool kPowerOfTwo, int kBlockRows,
          int kBlockCols, int kThreads>
__global__ void __launch_bounds__(kThreads)
    quantize(const T* __restrict__ x, uint8_t* __restrict__ y, Scale* __restrict__ scales,
             unsigned rows, unsigned cols, int64_t x_stride) {
  using namespace stoker;
  using Whole = Quantizer<T, Format, Scale, kPowerOfTwo, true>;
  using Ragged = Quantizer<T, Format, Scale, kPowerOfTwo, false>;
  const bool is_whole = (cols | x_stride) % Whole::kSize == 0 &&
                        aligned_for<typename Whole::Input>(x) &&
                        aligned_for<Codes<Format, Whole::kSize>>(y);
  if constexpr (kBlockRows == 1 && kBlockCols != 0 && kBlockCols <= 256) {
    if (is_whole) {
      quantize_small_blocks<kBlockCols, kThreads>(Whole{x, y, scales, rows, cols, x_stride});
    } else {
      quantize_small_blocks<kBlockCols, kThreads>(Ragged{x, y, scales, rows, cols, x_stride});
    }
  } else {
    constexpr bool kHold = kBlockCols != 0 && kBlockRows * kBlockCols * sizeof(T) <= 128 * kThreads;
    __shared__ unsigned partial[kThreads / kWarpSize];
    if (is_whole) {
      quantize_large_block<kBlockRows, kBlockCols, kThreads, kHold>(
          Whole{x, y, scales, rows, cols, x_stride}, partial);
    } else {
      quantize_large_block<kBlockRows, kBlockCols, kThreads, false>(
          Ragged{x, y, scales, rows, cols, x_stride}, partial);
    }
  }
}
