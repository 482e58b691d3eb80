#pragma once

#include <cub/block/block_radix_sort.cuh>

// Sorts each block's kThreads * kItems keys in place.
template <typename Key, int kThreads, int kItems>
__global__ void __launch_bounds__(kThreads) block_sort(Key* keys) {
  using Sort = cub::BlockRadixSort<Key, kThreads, kItems>;
  __shared__ typename Sort::TempStorage storage;

  Key* own = keys + (blockIdx.x * kThreads + threadIdx.x) * kItems;
  Key items[kItems];
  for (int i = 0; i < kItems; ++i) items[i] = own[i];
  Sort(storage).Sort(items);
  for (int i = 0; i < kItems; ++i) own[i] = items[i];
}
