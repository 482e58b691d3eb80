#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stoker/dependent_launch.cuh>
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

// Writes the best k of the candidates as the result of this block's row.
template <typename T, typename Index>
__device__ __forceinline__ void write_best(Candidates& candidates, const T* row, T* values,
                                           Index* indices, const Index* offsets, unsigned k,
                                           bool sorted) {
  const unsigned found = candidates.prune(k, 0);
  candidates.sort(found, sorted ? ~Rank{0} : kColumnMask);
  const uint64_t offset = offsets != nullptr ? offsets[blockIdx.x] : 0;
  const size_t first = static_cast<size_t>(blockIdx.x) * k;
  for (unsigned i = threadIdx.x; i < k; i += blockDim.x) {
    const int column = i < found ? column_of(candidates[i]) : 0;
    indices[first + i] = i < found ? static_cast<Index>(column + offset) : -1;
    values[first + i] = i < found ? row[column] : T(__uint_as_float(0xff800000U));
  }
}

}  // namespace stoker

// A block streams its part of a row once. It keeps the few elements that beat the k-th best so far,
// and finds a new k-th best whenever they fill its shared memory. Where the blocks along y share a
// row, each leaves a shortlist of k ranks for topk_merge, filled up with zeros.
template <typename T, typename Index>
__global__ void __launch_bounds__(1024)
    topk(const T* x, T* values, Index* indices, const int* lengths, const Index* offsets,
         stoker::Rank* shortlists, unsigned /*rows*/, unsigned cols, unsigned k, unsigned sorted,
         unsigned capacity) {
  using namespace stoker;
  extern __shared__ Rank topk_ranks[];
  __shared__ Candidates::Shared shared;
  follow_predecessor();

  const T* row = x + static_cast<size_t>(blockIdx.x) * cols;
  const unsigned length =
      lengths != nullptr ? min(unsigned(max(lengths[blockIdx.x], 0)), cols) : cols;
  const unsigned part = (length + gridDim.y - 1) / gridDim.y;
  const unsigned start = min(blockIdx.y * part, length);
  RowShare<T> share(row + start, min(part, length - start));
  share.load(0);
  Candidates candidates(shared, topk_ranks, capacity);

  const int chunks = share.chunks();
  for (int chunk = 0; chunk < chunks; ++chunk) {
    // What only equals the floor's value loses to the earlier columns that set it.
    const uint32_t passed = share.above(chunk, value_of(candidates.floor()));
    share.load(chunk + 1);
    // These are read again from the cache, because registers cannot be indexed.
    candidates.offer_all(passed, k, [&](int element) {
      const int column = start + share.column(chunk, element);
      return rank_of(static_cast<float>(row[column]), column);
    });
  }

  if (gridDim.y == 1) return write_best(candidates, row, values, indices, offsets, k, sorted != 0);
  const unsigned found = candidates.prune(k, 0);
  Rank* shortlist = shortlists + (blockIdx.x * gridDim.y + blockIdx.y) * k;
  for (unsigned i = threadIdx.x; i < k; i += blockDim.x)
    shortlist[i] = i < found ? candidates[i] : 0;
}

// One block selects among the shortlists of each row.
template <typename T, typename Index>
__global__ void __launch_bounds__(1024, 1)
    topk_merge(const T* x, T* values, Index* indices, const Index* offsets,
               stoker::Rank* shortlists, unsigned cols, unsigned k, unsigned sorted,
               unsigned capacity, unsigned splits) {
  using namespace stoker;
  constexpr int kLoads = 8;
  extern __shared__ Rank topk_ranks[];
  __shared__ Candidates::Shared shared;
  follow_predecessor();

  const unsigned count = splits * k;
  shortlists += blockIdx.x * count;
  Candidates candidates(shared, topk_ranks, capacity);
  for (unsigned first = 0; first < count; first += kLoads * blockDim.x) {
    const auto rank_at = [&](int load) {
      const unsigned place = first + load * blockDim.x + threadIdx.x;
      return place < count ? shortlists[place] : 0;
    };
    uint32_t passed = 0;
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      passed |= (rank_at(load) >= max(candidates.floor(), Rank{1}) ? 1U : 0U) << load;
    }
    candidates.offer_all(passed, k, rank_at);
  }
  write_best(candidates, x + static_cast<size_t>(blockIdx.x) * cols, values, indices, offsets, k,
             sorted != 0);
}
