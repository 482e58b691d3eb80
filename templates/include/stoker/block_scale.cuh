#pragma once

// Quantization with one scale for each block of numbers.

#include <stoker/narrow.cuh>
#include <stoker/pack.cuh>
#include <stoker/reduce.cuh>

namespace stoker {

// The bits of the largest magnitude. Compared as integers, a NaN is above every number.
template <int kSize>
__device__ __forceinline__ unsigned largest_bits(const Pack<float, kSize>& pack,
                                                 unsigned so_far = 0) {
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    so_far = max(so_far, __float_as_uint(pack.values[i]) & 0x7fffffffU);
  }
  return so_far;
}

// Scale is float, or uint8_t for e8m0.
template <typename CodeFormat, typename Scale, bool kPowerOfTwo>
class BlockScale {
 public:
  using Format = CodeFormat;
  using Stored = Scale;

  // `largest` is the block's largest_bits().
  __device__ __forceinline__ explicit BlockScale(unsigned largest) {
    const float magnitude = __uint_as_float(max(largest, __float_as_uint(kLeastBlockMaximum)));
    float scale = __fdiv_rn(magnitude, Format::kLargest);
    const unsigned exponent = encode_e8m0(scale);
    if constexpr (kPowerOfTwo) scale = __uint_as_float(exponent << 23);
    stored_ = sizeof(Scale) == 1 ? Scale(exponent) : Scale(scale);
    factor_ = __frcp_rn(scale);
  }

  __device__ __forceinline__ Scale stored() const { return stored_; }

  template <int kSize>
  __device__ __forceinline__ Codes<Format, kSize> codes_of(Pack<float, kSize> pack) const {
#pragma unroll
    for (int i = 0; i < kSize; ++i) pack.values[i] = __fmul_rn(pack.values[i], factor_);
    return encode<Format>(pack);
  }

 private:
  Scale stored_;
  float factor_;
};

constexpr int kFp8Block = 128;  // The elements that share a scale in a fused cast.

// A row kernel writes its result through one of the next two. `Scale` void stands for no FP8.
template <typename T, typename Scale, bool kPowerOfTwo>
struct RowOutput {
  using Element = uint8_t;
  using Scales = Scale*;
  static constexpr bool kIsFp8 = true;

  // The lanes that hold one block of kFp8Block elements are neighbours, and call this together.
  // `y` is the pack's own place, and `index` numbers its first element among all of the result.
  template <bool kWhole, int kSize>
  __device__ __forceinline__ static void store(uint8_t* y, Scale* scales, uint64_t index,
                                               const Pack<T, kSize>& pack, int /*left*/) {
    constexpr int kLanes = kFp8Block / kSize;
    const unsigned first_lane = threadIdx.x % kWarpSize / kLanes * kLanes;
    const unsigned lanes = kAllLanes >> (kWarpSize - kLanes) << first_lane;
    const Pack<float, kSize> values = pack_cast<float>(pack);
    unsigned largest = largest_bits(values);
#pragma unroll
    for (int distance = kLanes / 2; distance > 0; distance /= 2) {
      largest = max(largest, __shfl_xor_sync(lanes, largest, distance));
    }
    const BlockScale<E4M3, Scale, kPowerOfTwo> scale(largest);
    if (index % kFp8Block == 0) scales[index / kFp8Block] = scale.stored();
    store_up_to<kWhole>(y, scale.codes_of(values), kSize);
  }
};

template <typename T, bool kPowerOfTwo>
struct RowOutput<T, void, kPowerOfTwo> {
  using Element = T;
  using Scales = void*;
  static constexpr bool kIsFp8 = false;

  template <bool kWhole, int kSize>
  __device__ __forceinline__ static void store(T* y, void* /*scales*/, uint64_t /*index*/,
                                               const Pack<T, kSize>& pack, int left) {
    store_up_to<kWhole>(y, pack, left);
  }
};

}  // namespace stoker
