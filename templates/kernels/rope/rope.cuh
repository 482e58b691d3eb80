#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/dependent_launch.cuh>
#include <stoker/pack.cuh>

namespace stoker {

// kPairs neighbouring pairs of one head, as they lie in memory.
template <typename T, int kPairs, bool kInterleaved>
struct RotaryPairs {
  // Interleaved pairs are one run of memory. A single pair is taken apart, to need no alignment.
  static constexpr int kPacks = kInterleaved && kPairs > 1 ? 1 : 2;
  static constexpr int kSize = 2 * kPairs / kPacks;

  __device__ __forceinline__ static int place(int pack, int pair, int half) {
    return kInterleaved ? 2 * pair + pack : pair + pack * half;
  }

  __device__ __forceinline__ void load(const T* head, int pair, int half) {
#pragma unroll
    for (int i = 0; i < kPacks; ++i)
      loaded[i] = Loaded<T, kSize>::from(head + place(i, pair, half));
  }

  __device__ __forceinline__ void store_turned(T* head, int pair, int half,
                                               const Pack<float, kPairs>& cosines,
                                               const Pack<float, kPairs>& sines, float sign) const {
    Pack<float, kSize> packs[kPacks];
#pragma unroll
    for (int i = 0; i < kPacks; ++i) packs[i] = pack_cast<float>(loaded[i].unpack());
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      float& first = packs[0].values[kPacks == 1 ? 2 * i : i];
      float& second = packs[kPacks - 1].values[kPacks == 1 ? 2 * i + 1 : i];
      const float sine = sign * sines.values[i];
      const float turned = first * cosines.values[i] - second * sine;
      second = second * cosines.values[i] + first * sine;
      first = turned;
    }
#pragma unroll
    for (int i = 0; i < kPacks; ++i)
      store_pack(head + place(i, pair, half), pack_cast<T>(packs[i]));
  }

  Loaded<T, kSize> loaded[kPacks];
};

// A thread keeps the angles of its pairs, and goes down the heads with several loads in flight.
template <typename T, int kPairs, bool kInterleaved, bool kInverse>
__device__ __forceinline__ void turn_heads(T* x, const float* angles, int heads,
                                           int64_t head_stride, int half) {
  constexpr int kBatch = 4;
  const int lanes = min(half / kPairs, static_cast<int>(blockDim.x));
  const int teams = blockDim.x / lanes;
  const int team = threadIdx.x / lanes;
  if (team >= min(teams, heads)) return;
  for (int pair = threadIdx.x % lanes * kPairs; pair < half; pair += lanes * kPairs) {
    const auto cosines = load_pack<kPairs>(angles + pair);
    const auto sines = load_pack<kPairs>(angles + half + pair);
    for (int first = team; first < heads; first += kBatch * teams) {
      RotaryPairs<T, kPairs, kInterleaved> batch[kBatch] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int head = first + i * teams;
        if (head < heads) batch[i].load(x + head * head_stride, pair, half);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int head = first + i * teams;
        if (head >= heads) break;
        batch[i].store_turned(x + head * head_stride, pair, half, cosines, sines,
                              kInverse ? -1 : 1);
      }
    }
  }
}

}  // namespace stoker

// One block for each token, of up to kThreads threads. A kRotary of 0 gives the fallback kernel,
// which goes by `rotary_dim`.
template <typename T, typename Index, int kRotary, bool kInterleaved, bool kInverse, int kThreads>
__global__ void __launch_bounds__(kThreads)
    rope(T* x, const Index* __restrict__ positions, const float* __restrict__ cos_sin,
         unsigned offset, unsigned rotary_heads, unsigned /*tokens*/, unsigned /*heads*/,
         unsigned /*head_dim*/, unsigned rotary_dim, unsigned max_positions, int64_t token_stride,
         int64_t head_stride) {
  using namespace stoker;
  constexpr int kSize = pack_size<T>(kInterleaved ? kRotary : kRotary / 2);
  constexpr int kPairs = kInterleaved ? kSize / 2 : kSize;

  follow_predecessor();
  const auto position = static_cast<uint64_t>(positions[blockIdx.x]);
  if (position >= max_positions) return;
  const int half = (kRotary != 0 ? kRotary : rotary_dim) / 2;
  const float* const angles = cos_sin + position * (2 * half);
  x += blockIdx.x * token_stride + offset;
  if (half % kPairs == 0 && head_stride % kSize == 0 && aligned_for<Pack<T, kSize>>(x) &&
      aligned_for<Pack<float, kPairs>>(cos_sin)) {
    turn_heads<T, kPairs, kInterleaved, kInverse>(x, angles, rotary_heads, head_stride, half);
  } else {
    turn_heads<T, 1, kInterleaved, kInverse>(x, angles, rotary_heads, head_stride, half);
  }
}
