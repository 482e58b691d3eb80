#pragma once

// The elements of a row that may yet be among its best, in shared memory.

#include <stdint.h>

#include <stoker/reduce.cuh>

namespace stoker {

// An element's value above its column, as an integer that is greater for the better element. No two
// of a row are equal, so ties need no code of their own, and the order of atomics cannot show.
using Rank = unsigned long long;

inline constexpr int kColumnBits = 24;
inline constexpr Rank kColumnMask = (Rank{1} << kColumnBits) - 1;
inline constexpr int kRankBits = 32 + kColumnBits;

__device__ __forceinline__ Rank rank_of(float value, int column) {
  const uint32_t bits = value == 0 ? 0 : __float_as_uint(value);
  const uint32_t key = value != value ? ~0U : bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
  return Rank{key} << kColumnBits | (kColumnMask - column);
}

__device__ __forceinline__ int column_of(Rank rank) {
  return static_cast<int>(~rank & kColumnMask);
}

// A NaN for ranks above those of infinity, and for those below minus infinity's.
__device__ __forceinline__ float value_of(Rank rank) {
  const auto key = static_cast<uint32_t>(rank >> kColumnBits);
  return __uint_as_float(key >> 31 != 0 ? key & 0x7fffffffU : ~key);
}

// Every thread of the block has one, and makes each call together with the others.
class Candidates {
 public:
  static constexpr int kDigitBits = 8;
  static constexpr int kDigits = 1 << kDigitBits;

  struct alignas(16) Shared {
    int histogram[kDigits];  // All zero between passes.
    int count;               // Goes past the capacity when offers fail.
    int digit;               // What a pass found: the digit of the k-th best,
    int better;              // how many have a greater one,
    int equal;               // and how many have that one.
  };

  __device__ __forceinline__ Candidates(Shared& shared, Rank* ranks, int capacity)
      : shared_(shared), ranks_(ranks), capacity_(capacity) {
    for (int i = threadIdx.x; i < kDigits; i += blockDim.x) shared_.histogram[i] = 0;
    if (threadIdx.x == 0) shared_.count = 0;
    __syncthreads();
  }

  // Enough candidates reach this rank, so nothing below it is needed.
  __device__ __forceinline__ Rank floor() const { return floor_; }

  __device__ __forceinline__ Rank operator[](int slot) const { return ranks_[slot]; }

  // Takes rank_at(i) for each bit i of this thread's `pending`, and prunes whenever it is full.
  template <typename RankAt>
  __device__ __forceinline__ void offer_all(uint32_t pending, int k, RankAt rank_at) {
    while (true) {
      while (pending != 0 && offer(rank_at(__ffs(pending) - 1))) pending &= pending - 1;
      if (__syncthreads_or(pending != 0) == 0) return;
      prune(k, (capacity_ - k) / 16);
    }
  }

  // Keeps the best k, and up to `spare` more if that saves a pass. Returns how many are left.
  __device__ __forceinline__ int prune(int k, int spare) {
    const int count = min(shared_.count, capacity_);
    if (count <= k + spare) return count;
    // Radix select. After each pass, `floor_` has one more digit of the k-th best.
    floor_ = 0;
    int better = 0;
    int kept = count;
    for (int shift = kRankBits - kDigitBits; kept > k + spare; shift -= kDigitBits) {
      for (int i = threadIdx.x; i < count; i += blockDim.x) {
        const Rank digit = (ranks_[i] ^ floor_) >> shift;
        if (digit < kDigits) atomicAdd(&shared_.histogram[digit], 1);
      }
      __syncthreads();
      if (threadIdx.x < kWarpSize) find_digit(k - better);
      __syncthreads();
      floor_ |= static_cast<Rank>(shared_.digit) << shift;
      better += shared_.better;
      kept = better + shared_.equal;
    }
    drop_below_floor(count);
    return kept;
  }

  // A bitonic sort of the first `count`, greatest first, by the bits of `compared`.
  __device__ __forceinline__ void sort(int count, Rank compared) {
    for (int size = 2; size < 2 * count; size *= 2) {
      for (int distance = size / 2; distance > 0; distance /= 2) {
        // The first step mirrors, so that all exchanges go one way and missing ranks stay last.
        const int partner = distance == size / 2 ? size - 1 : distance;
        for (int pair = threadIdx.x;; pair += blockDim.x) {
          const int low = 2 * pair - (pair & (distance - 1));
          const int high = low ^ partner;
          if (low >= count) break;
          if (high >= count) continue;
          const Rank a = ranks_[low];
          const Rank b = ranks_[high];
          if ((a & compared) < (b & compared)) {
            ranks_[low] = b;
            ranks_[high] = a;
          }
        }
        // Up to a distance of 32, a warp stays within its own 64 ranks.
        const int next = distance > 1 ? distance / 2 : size;
        if (max(distance, next) > kWarpSize) {
          __syncthreads();
        } else {
          __syncwarp();
        }
      }
    }
    __syncthreads();
  }

 private:
  // False if there is no room.
  __device__ __forceinline__ bool offer(Rank rank) {
    if (rank < floor_) return true;
    const int slot = atomicAdd(&shared_.count, 1);
    if (slot < capacity_) ranks_[slot] = rank;
    return slot < capacity_;
  }

  // One warp walks the histogram from the top to its `wanted`-th entry, and clears it.
  __device__ __forceinline__ void find_digit(int wanted) {
    constexpr int kPerLane = kDigits / kWarpSize;
    const int lane = threadIdx.x;
    const int top = kDigits - 1 - lane * kPerLane;
    int counts[kPerLane];
    int own = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      counts[i] = shared_.histogram[top - i];
      shared_.histogram[top - i] = 0;
      own += counts[i];
    }
    int better = warp_running_sum(own) - own;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (better < wanted && wanted <= better + counts[i]) {
        shared_.digit = top - i;
        shared_.better = better;
        shared_.equal = counts[i];
      }
      better += counts[i];
    }
    if (lane == 0) shared_.count = 0;
  }

  // In place: a round writes only to slots that it or an earlier round has read.
  __device__ __forceinline__ void drop_below_floor(int count) {
    constexpr int kPerRound = 4;
    for (int first = 0; first < count; first += kPerRound * blockDim.x) {
      Rank held[kPerRound];
#pragma unroll
      for (int i = 0; i < kPerRound; ++i) {
        const int slot = first + i * blockDim.x + threadIdx.x;
        held[i] = slot < count ? ranks_[slot] : 0;
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kPerRound; ++i) {
        if (held[i] != 0) offer(held[i]);
      }
    }
    __syncthreads();
  }

  Shared& shared_;
  Rank* ranks_;
  int capacity_;
  Rank floor_ = 0;
};

}  // namespace stoker
