#pragma once

// Clusters of blocks, which can reach one another's shared memory (from sm_90 on).

#include <stdint.h>

#ifdef __STOKER_HOST__
#include <model/clusters.h>
// As a function's last parameter, it lets the CPU name the caller's line in a fault.
#define STOKER_CALLER(what) STOKER_HOST_SITE(what)
#else
#define STOKER_CALLER(what) int = 0
#endif

namespace stoker {

// The 32-bit address by which instructions name shared memory.
__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
#ifdef __STOKER_HOST__
  return static_cast<const char*>(pointer) - static_cast<const char*>(stoker_host::block->shared);
#else
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
#endif
}

// This block's number in its cluster.
__device__ __forceinline__ int cluster_rank() {
#ifdef __STOKER_HOST__
  return stoker_host::block->cluster_rank;
#else
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
#endif
}

// Waits for all threads of the cluster, which may call it from different places, and makes their
// writes visible. Call it before the first access to another block, and after the last, since a
// block's memory exists only while it runs. Without kPublishes, it makes only Mbarrier::init()
// visible, which saves a fence.
template <bool kPublishes = true>
__device__ __forceinline__ void sync_cluster(STOKER_CALLER("sync_cluster()")) {
#ifdef __STOKER_HOST__
  stoker_host::sync_cluster(site);
#else
  if constexpr (kPublishes) {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  } else {
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  }
#endif
}

// Where the block of that rank has what this one has at `own` in shared memory.
template <typename T>
__device__ __forceinline__ T* in_block(T* own, int rank, STOKER_CALLER("in_block()")) {
#ifdef __STOKER_HOST__
  return stoker_host::in_block(own, rank, site);
#else
  T* other;
  asm("mapa.u64 %0, %1, %2;" : "=l"(other) : "l"(own), "r"(rank));
  return other;
#endif
}

}  // namespace stoker
