#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/dependent_launch.cuh>
#include <stoker/kv_record.hpp>
#include <stoker/narrow.cuh>
#include <stoker/pack.cuh>
#include <stoker/reduce.cuh>

// One warp makes each token's record, and a lane takes 16 of its values.
template <typename T, int kWidth>
__global__ void __launch_bounds__(128)
    kv_quant(const T* __restrict__ kv, const int* __restrict__ slots, uint8_t* __restrict__ cache,
             unsigned tokens, unsigned pages, unsigned page_size) {
  using namespace stoker;
  using Record = KvRecord<kWidth>;
  using Format = typename Record::Format;
  constexpr int kSize = Record::kDim / kWarpSize;
  constexpr int kLanesInGroup = Record::kGroup / kSize;

  follow_predecessor();
  const size_t token =
      static_cast<size_t>(blockIdx.x) * (blockDim.x / kWarpSize) + threadIdx.x / kWarpSize;
  if (token >= tokens) return;
  const int lane = threadIdx.x % kWarpSize;
  const unsigned slot = slots[token];
  auto pack = pack_cast<float>(load_pack<kSize>(kv + token * Record::kDim + lane * kSize));

  // As integers, magnitudes keep their order and a NaN is the greatest.
  unsigned magnitude = 0;
#pragma unroll
  for (const float value : pack.values) magnitude = max(magnitude, __float_as_uint(fabsf(value)));
  const float largest = __uint_as_float(warp_max<kLanesInGroup>(magnitude));
  const bool is_finite = __float_as_uint(largest) < 0x7f800000U;
  const float wanted = fmaxf(__fdiv_rn(largest, Format::kLargest), Record::kLeastScale);

  unsigned scale_code;
  if constexpr (Format::kBits == 8) {
    scale_code = is_finite ? encode_e8m0(wanted) : 0xff;
    const float inverse = __uint_as_float((254 - scale_code) << 23);
#pragma unroll
    for (float& value : pack.values) value *= inverse;
  } else {
    scale_code = is_finite ? encode<E4M3>(wanted) : 0x7f;
    const float scale = decode<E4M3>(scale_code);
    const float inverse = __frcp_rn(scale);
#pragma unroll
    for (float& value : pack.values) {
      // One step of correction gives the rounded quotient, so that ties are seen as ties.
      const float rough = fabsf(value) * inverse;
      value = copysignf(fmaf(fmaf(-rough, scale, fabsf(value)), inverse, rough), value);
    }
  }

  if (slot >= pages * page_size) return;
  uint8_t* record = cache + static_cast<size_t>(slot) * Record::kBytes;
  store_pack(record + lane * (Record::kCodeBytes / kWarpSize), encode<Format>(pack));
  if (lane % kLanesInGroup == 0) record[Record::kCodeBytes + lane / kLanesInGroup] = scale_code;
}
