#pragma once

// Sums across the threads of a warp or a block. Every thread gets the same total, to the bit.

namespace stoker {

inline constexpr int kWarpSize = 32;

// All 32 lanes must call it.
__device__ __forceinline__ float warp_sum(float value) {
#ifdef __STOKER_HOST__
  return stoker_host::butterfly_sum(value);
#else
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(0xffffffff, value, distance);
  }
  return value;
#endif
}

// All threads of a one-dimensional block of kWarps whole warps must call it. `partial` is shared
// memory of the kernel's own, because one declared here would keep the kernel out of batches. It
// may be written again after the next barrier.
template <int kWarps>
__device__ __forceinline__ float block_sum(float value, float (&partial)[kWarps]) {
  value = warp_sum(value);
  if constexpr (kWarps > 1) {
    if (threadIdx.x % kWarpSize == 0) partial[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    // A few broadcast loads take less time than five more dependent shuffles.
    value = partial[0];
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp) value += partial[warp];
  }
  return value;
}

}  // namespace stoker
