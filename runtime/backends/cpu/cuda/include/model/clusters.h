#pragma once

// Clusters of blocks, behind <stoker/cluster.cuh> and <cooperative_groups.h>.

#include "../cuda_runtime.h"

namespace stoker_host {

STOKER_HOST_INLINE void sync_cluster(const Site& site) { block->cluster_barrier(block, &site); }

// It also finds another block's copy of the model's own thread_local state.
template <typename T>
STOKER_HOST_INLINE T* in_block(T* own, unsigned rank, const Site& site) {
  return static_cast<T*>(block->in_block(block, &site, own, rank));
}

}  // namespace stoker_host
