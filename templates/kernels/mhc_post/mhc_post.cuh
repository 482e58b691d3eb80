#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/dependent_launch.cuh>
#include <stoker/pack.cuh>

// y[j] = post[j] * x + the sum over i of mix[i][j] * residual[i]. A thread has the same 16 bytes of
// every stream, and reads them all before it writes any, so y may be `residual`.
template <typename T, int kStreams>
__global__ void __launch_bounds__(128)
    mhc_post(const T* x, const T* residual, const float* post, const float* mix, T* y,
             unsigned /*tokens*/, unsigned hidden) {
  using namespace stoker;
  constexpr int kSize = 16 / sizeof(T);
  follow_predecessor();
  const uint64_t token = blockIdx.x;
  const unsigned col = (blockIdx.y * blockDim.x + threadIdx.x) * kSize;
  if (col >= hidden) return;
  const auto place = [&](int stream) { return (token * kStreams + stream) * hidden + col; };

  Pack<float, kSize> streams[kStreams];
#pragma unroll
  for (int i = 0; i < kStreams; ++i) {
    streams[i] = pack_cast<float>(load_pack<kSize>(residual + place(i)));
  }
  const auto result = pack_cast<float>(load_pack<kSize>(x + token * hidden + col));
#pragma unroll
  for (int j = 0; j < kStreams; ++j) {
    Pack<float, kSize> sum = {};
    add_times(sum, post[token * kStreams + j], result);
#pragma unroll
    for (int i = 0; i < kStreams; ++i) {
      add_times(sum, mix[(token * kStreams + i) * kStreams + j], streams[i]);
    }
    store_pack(y + place(j), pack_cast<T>(sum));
  }
}
