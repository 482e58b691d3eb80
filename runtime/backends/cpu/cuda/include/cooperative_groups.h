#pragma once

// The block, its tiles of up to a warp, the cluster, and the grid of a cooperative launch.

#include "cuda_runtime.h"
#include "model/clusters.h"

namespace cooperative_groups {

struct thread_block {
  static void sync(STOKER_HOST_SITE("thread_block::sync()")) { __syncthreads(site); }
  static unsigned thread_rank() { return stoker_host::block->thread; }
  static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
  static unsigned size() { return num_threads(); }
  static dim3 thread_index() { return threadIdx; }
  static dim3 group_index() { return blockIdx; }
  static dim3 dim_threads() { return blockDim; }
  static dim3 group_dim() { return blockDim; }
};

struct cluster_group {
  static void sync(STOKER_HOST_SITE("cluster_group::sync()")) { stoker_host::sync_cluster(site); }
  static unsigned block_rank() { return stoker_host::block->cluster_rank; }
  static dim3 dim_blocks() {
    const stoker_host::Index size = stoker_host::block->cluster;
    return {size.x, size.y, size.z};
  }
  static dim3 block_index() {
    const dim3 size = dim_blocks();
    return {blockIdx.x % size.x, blockIdx.y % size.y, blockIdx.z % size.z};
  }
  static unsigned num_blocks() { return dim_blocks().x * dim_blocks().y * dim_blocks().z; }
  static unsigned thread_rank() {
    return block_rank() * thread_block::size() + thread_block::thread_rank();
  }
  static unsigned num_threads() { return num_blocks() * thread_block::size(); }
  static unsigned size() { return num_threads(); }
  template <typename T>
  static T* map_shared_rank(T* address, int rank, STOKER_HOST_SITE("map_shared_rank()")) {
    return stoker_host::in_block(address, rank, site);
  }
};

struct grid_group {
  using Count = unsigned long long;

  static void sync(STOKER_HOST_SITE("grid_group::sync()")) {
    stoker_host::block->grid_barrier(stoker_host::block, &site);
  }
  static Count block_rank() {
    return (Count{blockIdx.z} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  }
  static Count num_blocks() { return Count{gridDim.x} * gridDim.y * gridDim.z; }
  static Count thread_rank() {
    return block_rank() * thread_block::size() + thread_block::thread_rank();
  }
  static Count num_threads() { return num_blocks() * thread_block::size(); }
  static Count size() { return num_threads(); }
  static dim3 block_index() { return blockIdx; }
  static dim3 dim_blocks() { return gridDim; }
};

template <unsigned kSize, typename Parent = void>
class thread_block_tile {
  static_assert(kSize - 1 < warpSize && (kSize & (kSize - 1)) == 0,
                "on the CPU a tile's size is a power of two up to 32");

 public:
  explicit thread_block_tile(unsigned parent_size) : parent_size_(parent_size) {}
  template <typename Other>
  thread_block_tile(const thread_block_tile<kSize, Other>& other)
      : parent_size_(other.parent_size_) {}

  static unsigned thread_rank() { return thread_block::thread_rank() % kSize; }
  static constexpr unsigned num_threads() { return kSize; }
  static constexpr unsigned size() { return kSize; }
  unsigned meta_group_rank() const { return thread_block::thread_rank() % parent_size_ / kSize; }
  unsigned meta_group_size() const { return (parent_size_ + kSize - 1) / kSize; }

  static void sync(STOKER_HOST_SITE("a tile's sync()")) { __syncwarp(mask(), site); }
  static int any(int vote, STOKER_HOST_SITE("a tile's any()")) {
    return __any_sync(mask(), vote, site);
  }
  static int all(int vote, STOKER_HOST_SITE("a tile's all()")) {
    return __all_sync(mask(), vote, site);
  }
  static unsigned ballot(int vote, STOKER_HOST_SITE("a tile's ballot()")) {
    return __ballot_sync(mask(), vote, site) >> first_lane();
  }

#define STOKER_HOST_TILE_SHUFFLE(name)                                                 \
  template <typename T>                                                                \
  static T name(T value, unsigned operand, STOKER_HOST_SITE("a tile's " #name "()")) { \
    return static_cast<T>(__##name##_sync(mask(), value, operand, kSize, site));       \
  }
  STOKER_HOST_TILE_SHUFFLE(shfl)
  STOKER_HOST_TILE_SHUFFLE(shfl_up)
  STOKER_HOST_TILE_SHUFFLE(shfl_down)
  STOKER_HOST_TILE_SHUFFLE(shfl_xor)

 private:
  template <unsigned, typename>
  friend class thread_block_tile;

  static unsigned first_lane() { return stoker_host::own_lane() - thread_rank(); }
  static unsigned mask() { return ~0U >> (warpSize - kSize) << first_lane(); }

  unsigned parent_size_;
};

inline thread_block this_thread_block() { return {}; }
inline cluster_group this_cluster() { return {}; }
inline grid_group this_grid() { return {}; }

template <unsigned kSize, typename Parent>
thread_block_tile<kSize, Parent> tiled_partition(const Parent& parent) {
  return thread_block_tile<kSize, Parent>(parent.size());
}

template <typename Group>
void sync(const Group& group, STOKER_HOST_SITE("cooperative_groups::sync()")) {
  group.sync(site);
}

}  // namespace cooperative_groups
