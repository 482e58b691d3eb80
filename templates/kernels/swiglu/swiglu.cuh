#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/block_scale.cuh>
#include <stoker/dependent_launch.cuh>
#include <stoker/pack.cuh>

namespace stoker {

template <typename T>
__device__ __forceinline__ T gated(float gate, float up, float limit) {
  // Unlike fminf and fmaxf, these keep a NaN.
  gate = gate > limit ? limit : gate;
  up = fabsf(up) > limit ? copysignf(limit, up) : up;
  // The fast forms are far more exact than 16 bits, where they are needed to keep up with memory.
  if constexpr (sizeof(T) < sizeof(float)) return T(__fdividef(gate, 1 + __expf(-gate)) * up);
  return T(gate / (1 + expf(-gate)) * up);
}

// The packs of all rows are numbered in one run, so narrow rows fill a block as well as wide ones.
// Each thread takes two, and loads both before it uses either.
template <typename Output, int kThreads, int kSize, bool kWhole, typename T>
__device__ __forceinline__ void gate_packs(const T* gate, const T* up, typename Output::Element* y,
                                           typename Output::Scales scales, float limit,
                                           unsigned rows, unsigned cols, int64_t gate_stride,
                                           int64_t up_stride, int64_t y_stride) {
  constexpr int kSteps = 2;
  const unsigned packs = (cols + kSize - 1) / kSize;
  const uint64_t first = uint64_t{blockIdx.x} * (kSteps * kThreads) + threadIdx.x;
  Loaded<T, kSize> gates[kSteps];
  Loaded<T, kSize> ups[kSteps];
  uint64_t row[kSteps];
  unsigned col[kSteps];
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const uint64_t pack = first + step * kThreads;
    row[step] = pack / packs;
    col[step] = static_cast<unsigned>(pack - row[step] * packs) * kSize;
    if (row[step] >= rows) continue;
    gates[step] =
        load_up_to<kSize, kWhole>(gate + row[step] * gate_stride + col[step], cols - col[step]);
    ups[step] = load_up_to<kSize, kWhole>(up + row[step] * up_stride + col[step], cols - col[step]);
  }
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    if (row[step] >= rows) return;
    const auto g = pack_cast<float>(gates[step].unpack());
    const auto u = pack_cast<float>(ups[step].unpack());
    Pack<T, kSize> result;
#pragma unroll
    for (int i = 0; i < kSize; ++i) result.values[i] = gated<T>(g.values[i], u.values[i], limit);
    Output::template store<kWhole>(y + row[step] * y_stride + col[step], scales,
                                   row[step] * cols + col[step], result, cols - col[step]);
  }
}

}  // namespace stoker

// y = silu(gate) * up. Without `up`, each row of x holds the gate and then up. Unless Scale is
// void, y is FP8.
template <typename T, int kThreads, typename Scale = void, bool kPowerOfTwo = false>
__global__ void __launch_bounds__(kThreads)
    swiglu(const T* x, const T* up, void* out, Scale* scales, float limit, unsigned rows,
           unsigned cols, int64_t x_stride, int64_t up_stride, int64_t y_stride) {
  using namespace stoker;
  using Output = RowOutput<T, Scale, kPowerOfTwo>;
  using Element = typename Output::Element;
  constexpr int kSize = 16 / sizeof(T);
  follow_predecessor();
  auto* y = static_cast<Element*>(out);
  if (up == nullptr) {
    up = x + cols;
    up_stride = x_stride;
  }
  if (limit == 0) limit = __uint_as_float(0x7f800000);
  if ((cols | x_stride | up_stride | y_stride) % kSize == 0 && aligned_for<Pack<T, kSize>>(x, up) &&
      aligned_for<Pack<Element, kSize>>(y)) {
    gate_packs<Output, kThreads, kSize, true>(x, up, y, scales, limit, rows, cols, x_stride,
                                              up_stride, y_stride);
  } else {
    gate_packs<Output, kThreads, kSize, false>(x, up, y, scales, limit, rows, cols, x_stride,
                                               up_stride, y_stride);
  }
}
