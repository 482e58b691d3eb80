#pragma once

// Hopper's copy engine (TMA), which moves tiles while the threads do other work (from sm_90 on).

#include <stoker/barrier.cuh>

namespace stoker {

// What a template's "map" passes. A kernel takes it as `const __grid_constant__ TensorMap`.
struct alignas(64) TensorMap {
  uint64_t opaque[16];
};

// Fetches the map ahead of its first use.
__device__ __forceinline__ void prefetch(const TensorMap& map) {
#ifndef __STOKER_HOST__
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
#endif
}

// Starts to copy the map's box to `tile`, from the element at `start`, whose coordinates are
// outermost first as in the template. All of the box's bytes count on `barrier`, also the zeros
// from outside the tensor. With kBlocks above 1, the first kBlocks blocks of the cluster all get
// the tile at the same address, and each one's barrier counts it.
template <int kBlocks = 1, int kRank>
__device__ __forceinline__ void load_tile(void* tile, const TensorMap& map,
                                          const int (&start)[kRank], Mbarrier& barrier,
                                          STOKER_CALLER("load_tile()")) {
  static_assert(kRank >= 1 && kRank <= 5);
  constexpr uint16_t kMask = (1 << kBlocks) - 1;
#ifdef __STOKER_HOST__
  stoker_host::TileLoads::Load load{{}, {}, static_cast<char*>(tile), &barrier.state};
  __builtin_memcpy(&load.map, &map, sizeof(load.map));
  for (int axis = 0; axis < kRank; ++axis) load.start[axis] = start[kRank - 1 - axis];
  stoker_host::TileLoads::start(load, kRank, kBlocks > 1 ? kMask : 1 << cluster_rank(), site);
#else
  const auto at = [&](int axis) { return axis < kRank ? start[kRank - 1 - axis] : 0; };
#define STOKER_LOAD_TILE(rank, coordinates, multicast, mask)                                 \
  asm volatile("cp.async.bulk.tensor." #rank                                                 \
               "d.shared::cluster.global.mbarrier::complete_tx::bytes" multicast             \
               " [%0], [%1, {" coordinates "}], [%2]" mask ";" ::"r"(shared_address(tile)),  \
               "l"(&map), "r"(shared_address(&barrier)), "h"(kMask), "r"(at(0)), "r"(at(1)), \
               "r"(at(2)), "r"(at(3)), "r"(at(4))                                            \
               : "memory")
#define STOKER_LOAD_TILE_OF_RANK(rank, coordinates)                                         \
  if constexpr (kRank == rank && kBlocks == 1) STOKER_LOAD_TILE(rank, coordinates, "", ""); \
  if constexpr (kRank == rank && kBlocks > 1)                                               \
    STOKER_LOAD_TILE(rank, coordinates, ".multicast::cluster", ", %3");
  STOKER_LOAD_TILE_OF_RANK(1, "%4")
  STOKER_LOAD_TILE_OF_RANK(2, "%4, %5")
  STOKER_LOAD_TILE_OF_RANK(3, "%4, %5, %6")
  STOKER_LOAD_TILE_OF_RANK(4, "%4, %5, %6, %7")
  STOKER_LOAD_TILE_OF_RANK(5, "%4, %5, %6, %7, %8")
#undef STOKER_LOAD_TILE_OF_RANK
#undef STOKER_LOAD_TILE
#endif
}

// Lets the copy engine see what this thread has written to shared memory.
__device__ __forceinline__ void share_with_tma() {
#ifndef __STOKER_HOST__
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// Starts to copy from shared to global memory. The addresses and the size are multiples of 16.
__device__ __forceinline__ void store_bulk(void* global, const void* shared, int bytes,
                                           STOKER_CALLER("store_bulk()")) {
#ifdef __STOKER_HOST__
  stoker_host::BulkStores::own().start(global, shared, bytes, site);
#else
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(
                   __cvta_generic_to_global(global)),
               "r"(shared_address(shared)), "r"(bytes)
               : "memory");
#endif
}

// Waits until this thread's stores have read their sources. Call it before those are overwritten,
// and before the thread exits.
__device__ __forceinline__ void wait_for_stores() {
#ifdef __STOKER_HOST__
  stoker_host::BulkStores::own().wait();
#else
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::: "memory");
#endif
}

}  // namespace stoker
