#pragma once

// Neighbouring elements that move in one load or store.

#include <stdint.h>

namespace stoker {

template <typename T, int kSize>
struct alignas(sizeof(T) * kSize) Pack {
  T values[kSize];
};

// The most elements, up to 16 bytes, into which every row of `cols` divides.
template <typename T>
__host__ __device__ constexpr int pack_size(int cols) {
  int size = 16 / sizeof(T);
  while (cols % size != 0) size /= 2;
  return size;
}

// Whether a P can be at each of the addresses.
template <typename P, typename... T>
__device__ __forceinline__ bool aligned_for(const T*... addresses) {
  return (reinterpret_cast<uintptr_t>(addresses) | ...) % alignof(P) == 0;
}

}  // namespace stoker
