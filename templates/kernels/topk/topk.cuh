#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/pack.cuh>

#include "candidates.cuh"

namespace stoker {

// A thread's share of a chunk of a row: four loads of 16 bytes, which are in flight together. Packs
// are counted from the aligned address at or before the row.
template <typename T>
class RowShare {
 public:
  static constexpr int kLoads = 4;
  static constexpr int kSize = 16 / sizeof(T);

  __device__ __forceinline__ RowShare(const T* row, int length)
      : row_(row), length_(length), lead_(reinterpret_cast<uintptr_t>(row) % 16 / sizeof(T)) {}

  __device__ __forceinline__ int chunks() const {
    const int size = kLoads * kSize * blockDim.x;
    return (lead_ + length_ + size - 1) / size;
  }

  __device__ __forceinline__ int column(int chunk, int element) const {
    const int pack = (chunk * kLoads + element / kSize) * blockDim.x + threadIdx.x;
    return pack * kSize + element % kSize - lead_;
  }

  __device__ __forceinline__ void load(int chunk) {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const int first = column(chunk, i * kSize);
      if (is_whole(first)) words_[i] = *reinterpret_cast<const uint4*>(row_ + first);
    }
  }

  // A bit for each element of the loaded chunk that may be above `bar`. A NaN on either side
  // passes, and so does what the row has of a pack that it only partly covers.
  __device__ __forceinline__ uint32_t above(int chunk, float bar) const {
    uint32_t passed = 0;
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const int first = column(chunk, i * kSize);
      uint32_t bits = 0;
      if (is_whole(first)) {
        Pack<T, kSize> pack;
        memcpy(static_cast<void*>(&pack), &words_[i], sizeof(pack));
#pragma unroll
        for (int j = 0; j < kSize; ++j) {
          if (!(static_cast<float>(pack.values[j]) <= bar)) bits |= 1U << j;
        }
      } else if (first < length_) {
        bits = ((1U << min(length_ - first, kSize)) - 1) & ~0U << max(-first, 0);
      }
      passed |= bits << i * kSize;
    }
    return passed;
  }

 private:
  __device__ __forceinline__ bool is_whole(int first) const {
    return first >= 0 && first + kSize <= length_;
  }

  const T* row_;
  int length_;
  int lead_;
  uint4 words_[kLoads] = {};  // As packs, 16-bit elements would take a register each.
};

}  // namespace stoker

// One block streams each row once. It keeps the few elements that beat the k-th best so far, and
// finds a new k-th best whenever they fill its shared memory.
template <typename T>
__global__ void __launch_bounds__(1024)
    topk(const T* __restrict__ x, T* __restrict__ values, int* __restrict__ indices,
         const int* __restrict__ lengths, unsigned /*rows*/, unsigned cols, unsigned k,
         unsigned sorted, unsigned capacity) {
  using namespace stoker;
  extern __shared__ Rank topk_ranks[];
  __shared__ Candidates::Shared shared;

  const T* row = x + static_cast<size_t>(blockIdx.x) * cols;
  const unsigned given = lengths != nullptr ? max(lengths[blockIdx.x], 0) : cols;
  RowShare<T> share(row, min(given, cols));
  share.load(0);
  Candidates candidates(shared, topk_ranks, capacity);

  const int chunks = share.chunks();
  for (int chunk = 0; chunk < chunks; ++chunk) {
    // What only equals the floor's value loses to the earlier columns that set it.
    uint32_t pending = share.above(chunk, value_of(candidates.floor()));
    share.load(chunk + 1);
    while (true) {
      // These are read again from the cache, because registers cannot be indexed.
      for (; pending != 0; pending &= pending - 1) {
        const int column = share.column(chunk, __ffs(pending) - 1);
        if (!candidates.offer(rank_of(static_cast<float>(row[column]), column))) break;
      }
      if (__syncthreads_or(pending != 0) == 0) break;
      candidates.prune(k, (capacity - k) / 16);
    }
  }

  const unsigned found = candidates.prune(k, 0);
  candidates.sort(found, sorted != 0 ? ~Rank{0} : kColumnMask);
  const size_t first = static_cast<size_t>(blockIdx.x) * k;
  for (unsigned i = threadIdx.x; i < k; i += blockDim.x) {
    const int column = i < found ? column_of(topk_ranks[i]) : -1;
    indices[first + i] = column;
    values[first + i] = i < found ? row[column] : T(__uint_as_float(0xff800000U));
  }
}
