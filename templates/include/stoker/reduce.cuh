#pragma once

// Sums and maxima across the threads of a warp or a block. Every thread gets the same result, to
// the bit. All 32 lanes must call a warp's functions, which work on each run of kLanes on its own.

namespace stoker {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;

template <int kLanes, typename T, typename Combine>
__device__ __forceinline__ T across_lanes(T value, Combine combine) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

template <int kLanes = kWarpSize>
__device__ __forceinline__ float warp_sum(float value) {
#ifdef __STOKER_HOST__
  if constexpr (kLanes == kWarpSize) return stoker_host::butterfly_sum(value);
#endif
  return across_lanes<kLanes>(value, [](float a, float b) { return a + b; });
}

// Unlike fmaxf, it gives NaN if either is one.
__device__ __forceinline__ float max_or_nan(float a, float b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  float result;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
#else
  return a > b || a != a ? a : b;
#endif
}

template <int kLanes = kWarpSize>
__device__ __forceinline__ float warp_max_or_nan(float value) {
  return across_lanes<kLanes>(value, [](float a, float b) { return max_or_nan(a, b); });
}

// A NaN loses to any number.
template <int kLanes = kWarpSize>
__device__ __forceinline__ float warp_max(float value) {
  return across_lanes<kLanes>(value, [](float a, float b) { return fmaxf(a, b); });
}

template <int kLanes = kWarpSize>
__device__ __forceinline__ unsigned warp_max(unsigned value) {
  if constexpr (kLanes == kWarpSize) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
    return __reduce_max_sync(kAllLanes, value);
#else
    value = warp_max<kLanes / 2>(value);
    return max(value, __shfl_xor_sync(kAllLanes, value, kLanes / 2));
#endif
  } else {
    return across_lanes<kLanes>(value, [](unsigned a, unsigned b) { return max(a, b); });
  }
}

// The sum over this lane and those before it, in a one-dimensional block.
__device__ __forceinline__ int warp_running_sum(int value) {
#pragma unroll
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int earlier = __shfl_up_sync(kAllLanes, value, distance);
    if (static_cast<int>(threadIdx.x % kWarpSize) >= distance) value += earlier;
  }
  return value;
}

// Folds the results of the warps, in their order. All threads of a one-dimensional block of kWarps
// whole warps must call it, as they must the next two. `partial` is shared memory of the kernel's
// own, because one declared here would keep the kernel out of batches. It may be written again
// after the next barrier.
template <typename T, int kWarps, typename Combine>
__device__ __forceinline__ T across_warps(T value, T (&partial)[kWarps], Combine combine) {
  if constexpr (kWarps > 1) {
    if (threadIdx.x % kWarpSize == 0) partial[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    // A few broadcast loads take less time than five more dependent shuffles.
    value = partial[0];
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp) value = combine(value, partial[warp]);
  }
  return value;
}

template <int kWarps>
__device__ __forceinline__ float block_sum(float value, float (&partial)[kWarps]) {
  return across_warps(warp_sum(value), partial, [](float a, float b) { return a + b; });
}

// For float or unsigned.
template <typename T, int kWarps>
__device__ __forceinline__ T block_max(T value, T (&partial)[kWarps]) {
  return across_warps(warp_max(value), partial, [](T a, T b) { return max(a, b); });
}

}  // namespace stoker
