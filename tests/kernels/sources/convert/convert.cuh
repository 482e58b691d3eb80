#pragma once

#include <stoker/narrow.cuh>

// Encodes x, and decodes `given`, each as Format and as e8m0.
template <typename Format>
__global__ void all_conversions(const float* x, const uint8_t* given, uint8_t* codes,
                                uint8_t* exponents, float* values, float* powers) {
  using namespace stoker;
  for (int at = threadIdx.x * 8; at < 4096; at += blockDim.x * 8) {
    store_pack(codes + at * Format::kBits / 8, encode<Format>(load_pack<8>(x + at)));
    for (int i = at; i < at + 8; ++i) exponents[i] = encode_e8m0(fabsf(x[i]));
  }
  for (int at = threadIdx.x * 4; at < 256; at += blockDim.x * 4) {
    store_pack(values + at * 8 / Format::kBits, decode<Format>(load_pack<4>(given + at)));
    for (int i = at; i < at + 4; ++i) powers[i] = decode_e8m0(given[i]);
  }
}
