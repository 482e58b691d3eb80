#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/pack.cuh>
#include <stoker/reduce.cuh>

namespace stoker {

// One row, with loads of kSize elements. With kHold, a thread keeps its part in registers and has
// all its loads in flight at once. Otherwise it reads the row twice, the second time from the
// cache. A thread writes only what it has read itself, so y may be x.
template <typename T, int kCols, int kThreads, bool kResidual, int kSize, bool kHold>
__device__ __forceinline__ void normalize_row(const T* x, const T* w, T* y, T* residual, float eps,
                                              int cols, float (&partial)[kThreads / kWarpSize]) {
  using P = Pack<T, kSize>;
  constexpr int kSteps = (kCols / kSize + kThreads - 1) / kThreads;
  constexpr int kUnrolled = kHold ? kSteps : 4;
  const int packs = cols / kSize;
  const int steps = (packs + kThreads - 1) / kThreads;
  const auto for_own_packs = [&](auto visit) {
#pragma unroll kUnrolled
    for (int step = 0; step < steps; ++step) {
      const int at = step * kThreads + threadIdx.x;
      if (step < packs / kThreads || at < packs) visit(kHold ? step : 0, at * kSize);
    }
  };

  using L = Loaded<T, kSize>;
  L held[kHold ? kSteps : 1] = {};
  L carried[kHold && kResidual ? kSteps : 1] = {};
  const auto load = [&](int slot, int col) {
    held[slot] = L::from(x + col);
    if constexpr (kResidual) carried[slot] = L::from(residual + col);
  };
  if constexpr (kHold) for_own_packs(load);

  float squares = 0;
  for_own_packs([&](int slot, int col) {
    if constexpr (!kHold) load(slot, col);
    P pack = held[slot].unpack();
    if constexpr (kResidual) {
      const P before = carried[slot].unpack();
#pragma unroll
      for (int i = 0; i < kSize; ++i) {
        pack.values[i] = T(float(pack.values[i]) + float(before.values[i]));
      }
      store_pack(residual + col, pack);
      held[slot] = L::of(pack);
    }
#pragma unroll
    for (int i = 0; i < kSize; ++i) squares += float(pack.values[i]) * float(pack.values[i]);
  });
  const float scale = rsqrtf(block_sum(squares, partial) * (1.0F / cols) + eps);

  for_own_packs([&](int slot, int col) {
    P pack = kHold ? held[slot].unpack() : load_pack<kSize>((kResidual ? residual : x) + col);
    const P weights = load_pack<kSize>(w + col);
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      pack.values[i] = T(float(pack.values[i]) * scale * float(weights.values[i]));
    }
    store_pack(y + col, pack);
  });
}

}  // namespace stoker

// y = x / sqrt(mean(x^2) + eps) * w, in f32, with one block for each row. With kResidual, x is
// first added to `residual`, which then takes its place. A kCols of 0 gives the fallback kernel,
// which goes by `cols`.
template <typename T, int kCols, int kThreads, bool kResidual = false>
__global__ void __launch_bounds__(kThreads)
    rmsnorm(const T* x, const T* __restrict__ w, T* y, T* residual, float eps, unsigned rows,
            unsigned cols, unsigned /*batches*/, int64_t x_batch_stride, int64_t x_stride,
            int64_t y_batch_stride, int64_t y_stride, int64_t residual_batch_stride,
            int64_t residual_stride) {
  using namespace stoker;
  constexpr int kSize = pack_size<T>(kCols);
  // A block of 1,024 threads has 64 registers for each, and a held element may take one. With a
  // residual it takes two, unless both are 16-bit ones in whole packs.
  constexpr bool kHold = kCols != 0 && kCols <= (kResidual && kSize < 8 ? 16 : 32) * kThreads;
  __shared__ float partial[kThreads / kWarpSize];

  const int width = kCols != 0 ? kCols : static_cast<int>(cols);
  const unsigned batch = blockIdx.x / rows;
  const unsigned row = blockIdx.x % rows;
  x += batch * x_batch_stride + row * x_stride;
  y += batch * y_batch_stride + row * y_stride;
  residual = kResidual ? residual + batch * residual_batch_stride + row * residual_stride : nullptr;
  if (kSize == 1 || (width % kSize == 0 && aligned_for<Pack<T, kSize>>(x, w, y, residual))) {
    normalize_row<T, kCols, kThreads, kResidual, kSize, kHold>(x, w, y, residual, eps, width,
                                                               partial);
  } else {
    normalize_row<T, kCols, kThreads, kResidual, 1, false>(x, w, y, residual, eps, width, partial);
  }
}
