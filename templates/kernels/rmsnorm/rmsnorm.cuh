#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/block_scale.cuh>
#include <stoker/dependent_launch.cuh>
#include <stoker/pack.cuh>
#include <stoker/reduce.cuh>

namespace stoker {

// One row, in packs of kSize elements, which are aligned if kWhole. With kHold, a thread keeps its
// part in registers and has all its loads in flight at once. Otherwise it reads the row twice, the
// second time from the cache. A thread writes only what it has read itself, so y may be x.
template <typename Output, int kCols, int kThreads, bool kResidual, int kSize, bool kWhole,
          bool kHold, typename T>
__device__ __forceinline__ void normalize_row(const T* x, const T* w, typename Output::Element* y,
                                              T* residual, typename Output::Scales scales,
                                              float eps, int cols,
                                              float (&partial)[kThreads / kWarpSize]) {
  using P = Pack<T, kSize>;
  constexpr int kSteps = (kCols / kSize + kThreads - 1) / kThreads;
  constexpr int kUnrolled = kHold ? kSteps : kWhole ? 4 : 1;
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
  const auto pack_at = [](const T* from) { return load_up_to<kSize, kWhole>(from, kSize); };
  const auto load = [&](int slot, int col) {
    held[slot] = pack_at(x + col);
    if constexpr (kResidual) carried[slot] = pack_at(residual + col);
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
      store_up_to<kWhole>(residual + col, pack, kSize);
      held[slot] = L::of(pack);
    }
#pragma unroll
    for (int i = 0; i < kSize; ++i) squares += float(pack.values[i]) * float(pack.values[i]);
  });
  const float scale = rsqrtf(block_sum(squares, partial) * (1.0F / cols) + eps);

  for_own_packs([&](int slot, int col) {
    P pack = (kHold ? held[slot] : pack_at((kResidual ? residual : x) + col)).unpack();
    const P weights = pack_at(w + col).unpack();
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      pack.values[i] = T(float(pack.values[i]) * scale * float(weights.values[i]));
    }
    Output::template store<kWhole>(y + col, scales, uint64_t{blockIdx.x} * cols + col, pack, kSize);
  });
}

}  // namespace stoker

// y = x / sqrt(mean(x^2) + eps) * w, in f32, with one block for each row. With kResidual, x is
// first added to `residual`, which then takes its place. A kCols of 0 gives the fallback kernel,
// which goes by `cols`. Unless Scale is void, y is FP8.
template <typename T, int kCols, int kThreads, bool kResidual = false, typename Scale = void,
          bool kPowerOfTwo = false>
__global__ void __launch_bounds__(kThreads)
    rmsnorm(const T* x, const T* __restrict__ w, void* out, T* residual, Scale* scales, float eps,
            unsigned rows, unsigned cols, unsigned /*batches*/, int64_t x_batch_stride,
            int64_t x_stride, int64_t y_batch_stride, int64_t y_stride,
            int64_t residual_batch_stride, int64_t residual_stride) {
  using namespace stoker;
  using Output = RowOutput<T, Scale, kPowerOfTwo>;
  using Element = typename Output::Element;
  constexpr int kSize = pack_size<T>(kCols);
  // A block of 1,024 threads has 64 registers for each, and a held element may take one. With a
  // residual it takes two, unless both are 16-bit ones in whole packs.
  constexpr bool kHold = kCols != 0 && kCols <= (kResidual && kSize < 8 ? 16 : 32) * kThreads;
  __shared__ float partial[kThreads / kWarpSize];

  follow_predecessor();
  const int width = kCols != 0 ? kCols : static_cast<int>(cols);
  const unsigned batch = blockIdx.x / rows;
  const unsigned row = blockIdx.x % rows;
  x += batch * x_batch_stride + row * x_stride;
  Element* y = static_cast<Element*>(out) + batch * y_batch_stride + row * y_stride;
  residual = kResidual ? residual + batch * residual_batch_stride + row * residual_stride : nullptr;
  if (kSize == 1 || (width % kSize == 0 && aligned_for<Pack<T, kSize>>(x, w, residual) &&
                     aligned_for<Pack<Element, kSize>>(y))) {
    normalize_row<Output, kCols, kThreads, kResidual, kSize, true, kHold>(x, w, y, residual, scales,
                                                                          eps, width, partial);
  } else {
    // A block of FP8 must lie within one warp, so its packs keep their size.
    constexpr int kSmall = Output::kIsFp8 ? kSize : 1;
    normalize_row<Output, kCols, kThreads, kResidual, kSmall, kSmall == 1, false>(
        x, w, y, residual, scales, eps, width, partial);
  }
}
