#pragma once

// Neighbouring elements that move in one load or store, or past 16 bytes in several.

#include <stdint.h>

namespace stoker {

template <typename T, int kSize>
struct alignas(sizeof(T) * kSize < 16 ? sizeof(T) * kSize : 16) Pack {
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

// The address must be aligned for the pack.
template <int kSize, typename T>
__device__ __forceinline__ Pack<T, kSize> load_pack(const T* from) {
  return *reinterpret_cast<const Pack<T, kSize>*>(from);
}

template <typename T, int kSize>
__device__ __forceinline__ void store_pack(T* to, const Pack<T, kSize>& pack) {
  *reinterpret_cast<Pack<T, kSize>*>(to) = pack;
}

// A pack that is kept in whole registers until it is used. After a load under a condition, the
// compiler takes a Pack of 16-bit elements apart at once, which waits for that load before the next
// can start and needs twice the registers.
template <typename T, int kSize, bool kInWords = (sizeof(T) < 4 && sizeof(T) * kSize >= 4)>
struct Loaded {
  __device__ __forceinline__ static Loaded from(const T* address) {
    return {load_pack<kSize>(address)};
  }
  __device__ __forceinline__ static Loaded of(const Pack<T, kSize>& pack) { return {pack}; }
  __device__ __forceinline__ Pack<T, kSize> unpack() const { return pack; }

  Pack<T, kSize> pack;
};

template <typename T, int kSize>
struct Loaded<T, kSize, true> {
  static constexpr int kWords = sizeof(T) * kSize / 4;

  __device__ __forceinline__ static Loaded from(const T* address) {
    return {load_pack<kWords>(reinterpret_cast<const uint32_t*>(address))};
  }
  __device__ __forceinline__ static Loaded of(const Pack<T, kSize>& pack) {
    Loaded loaded;
    memcpy(&loaded.words, &pack, sizeof(pack));
    return loaded;
  }
  __device__ __forceinline__ Pack<T, kSize> unpack() const {
    Pack<T, kSize> pack;
    memcpy(static_cast<void*>(&pack), &words, sizeof(pack));
    return pack;
  }

  Pack<uint32_t, kWords> words;
};

// For kernels that learn a row's length at launch. With kWhole, these move an aligned pack.
// Without, they need no alignment and stop after `left` elements, and the rest of a loaded pack is
// zero.
template <int kSize, bool kWhole, typename T>
__device__ __forceinline__ Loaded<T, kSize> load_up_to(const T* from, int left) {
  if constexpr (kWhole) {
    return Loaded<T, kSize>::from(from);
  } else {
    Pack<T, kSize> pack = {};
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (i < left) pack.values[i] = from[i];
    }
    return Loaded<T, kSize>::of(pack);
  }
}

template <bool kWhole, typename T, int kSize>
__device__ __forceinline__ void store_up_to(T* to, const Pack<T, kSize>& pack, int left) {
  if constexpr (kWhole) {
    store_pack(to, pack);
  } else {
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (i < left) to[i] = pack.values[i];
    }
  }
}

// Between float and a 16-bit type, rounding to nearest.
template <typename To, typename From, int kSize>
__device__ __forceinline__ Pack<To, kSize> pack_cast(const Pack<From, kSize>& pack) {
  Pack<To, kSize> result;
#pragma unroll
  for (int i = 0; i < kSize; ++i) result.values[i] = static_cast<To>(pack.values[i]);
  return result;
}

template <int kSize>
__device__ __forceinline__ void add_times(Pack<float, kSize>& sum, float factor,
                                          const Pack<float, kSize>& term) {
#pragma unroll
  for (int i = 0; i < kSize; ++i) sum.values[i] += factor * term.values[i];
}

template <int kSize>
__device__ __forceinline__ void add_dot(float& sum, const Pack<float, kSize>& a,
                                        const Pack<float, kSize>& b) {
#pragma unroll
  for (int i = 0; i < kSize; ++i) sum += a.values[i] * b.values[i];
}

}  // namespace stoker
