#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/block_scale.cuh>
#include <stoker/dependent_launch.cuh>
#include <stoker/pack.cuh>
#include <stoker/reduce.cuh>

namespace stoker {

// What a thread does to its packs of 32 bytes. Without kWhole, they are loaded and stored by single
// elements. Scale is a BlockScale.
template <typename T, typename Scale, bool kWhole>
struct Quantizer {
  static constexpr int kSize = 32 / sizeof(T);
  using Input = Loaded<T, kSize>;

  __device__ __forceinline__ Input load(uint64_t row, unsigned col) const {
    return load_up_to<kSize, kWhole>(x + row * x_stride + col, cols - col);
  }

  __device__ __forceinline__ static unsigned largest(const Input& pack, unsigned so_far = 0) {
    return largest_bits(pack_cast<float>(pack.unpack()), so_far);
  }

  __device__ __forceinline__ Scale set_scale(uint64_t block, unsigned largest, bool writes) const {
    const Scale scale(largest);
    if (writes) scales[block] = scale.stored();
    return scale;
  }

  __device__ __forceinline__ void store(uint64_t row, unsigned col, const Input& pack,
                                        const Scale& scale) const {
    constexpr int kPerByte = 8 / Scale::Format::kBits;
    store_up_to<kWhole>(y + (row * cols + col) / kPerByte,
                        scale.codes_of(pack_cast<float>(pack.unpack())), (cols - col) / kPerByte);
  }

  const T* x;
  uint8_t* y;
  typename Scale::Stored* scales;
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
  const auto scale = q.set_scale(blockIdx.x, block_max(largest, partial), threadIdx.x == 0);
  for_own_packs([&](int slot, uint64_t row, unsigned col) {
    q.store(row, col, kHold ? held[slot] : q.load(row, col), scale);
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
  using Whole = Quantizer<T, BlockScale<Format, Scale, kPowerOfTwo>, true>;
  using Ragged = Quantizer<T, BlockScale<Format, Scale, kPowerOfTwo>, false>;
  follow_predecessor();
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
