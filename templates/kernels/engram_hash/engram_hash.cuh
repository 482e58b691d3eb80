#pragma once

#include <stoker/dependent_launch.cuh>

#include "ngram_hashes.hpp"

// One thread for each element of `rows`.
template <int kThreads>
__global__ void __launch_bounds__(kThreads)
    engram_hash(const int32_t* ids, const int64_t* multipliers, const int32_t* sizes,
                const int32_t* offsets, int32_t* rows, const uint8_t* mask, unsigned tokens,
                unsigned layers, unsigned ngram, unsigned tables) {
  stoker::follow_predecessor();
  const stoker::NgramHashes hashes{ids,    multipliers, sizes, offsets, mask,
                                   tokens, layers,      ngram, tables};
  const uint64_t place = uint64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (place < hashes.count()) rows[place] = hashes[place];
}
