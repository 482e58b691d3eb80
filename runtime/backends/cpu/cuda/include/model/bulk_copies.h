#pragma once

// The copy engine (TMA), behind <stoker/tma.cuh>.
//
// A load counts on its mbarrier at once, and turns its destination to NaNs. Its bytes come only
// when a thread has waited for that phase. A store reads its source only when the thread waits for
// it. So a missing wait, or a buffer that is reused too early, gives a wrong result.

#include "barriers.h"

namespace stoker_host {

// The loads in flight into one block's shared memory, oldest first.
class TileLoads {
 public:
  struct Load {
    TensorMap map;
    int start[5];  // The box's first element, innermost axis first.
    char* to;
    Mbarrier* barrier;
    unsigned parity;
  };

  // `blocks` has a bit for each rank of the cluster that gets the tile.
  STOKER_HOST_UNCHECKED static void start(const Load& load, unsigned rank_of_start, unsigned blocks,
                                          const Site& site) {
    const unsigned bytes = checked_bytes(load, rank_of_start, site);
    for (; blocks != 0; blocks &= blocks - 1) {
      const unsigned rank = __builtin_ctz(blocks);
      Load copy = load;
      copy.to = in_block(load.to, rank, site);
      copy.barrier = in_block(load.barrier, rank, site);
      copy.parity = copy.barrier->parity();
      copy.barrier->update(0, -static_cast<long long>(bytes), site);
      __builtin_memset(copy.to, 0xff, bytes);
      in_block(&own(), rank, site)->add(copy, *in_block(&blocks_entered, rank, site));
    }
  }

  // The phase of this parity has ended.
  STOKER_HOST_UNCHECKED static void finish(const Mbarrier* barrier, unsigned parity) {
    TileLoads& all = own();
    if (all.entry_ != blocks_entered) return;
    unsigned kept = 0;
    for (unsigned i = 0; i < all.count_; ++i) {
      const Load& load = all.loads_[i];
      if (load.barrier == barrier && load.parity == parity) {
        copy_box(load);
      } else if (kept++ != i) {
        all.loads_[kept - 1] = load;
      }
    }
    all.count_ = kept;
  }

 private:
  static constexpr unsigned kCapacity = 256;

  STOKER_HOST_UNCHECKED static TileLoads& own() {
    static thread_local TileLoads loads;
    return loads;
  }

  STOKER_HOST_UNCHECKED static unsigned checked_bytes(const Load& load, unsigned rank_of_start,
                                                      const Site& site) {
    const TensorMap& map = load.map;
    const auto require = [&](bool holds, const char* problem) {
      if (!holds) fail(problem, site.file, site.line);
    };
    require(map.mark == TensorMap::kMark,
            "TMA: the map is of an empty tensor, or was not made by a template's \"map\"");
    require(map.rank == rank_of_start, "TMA: give one coordinate for each dimension of the box");
    require(reinterpret_cast<size_t>(load.to) % 128 == 0,
            "TMA: a tile in shared memory must start at a multiple of 128 bytes");
    require(static_cast<unsigned>(load.start[0]) * map.element_bytes % 16 == 0,
            "TMA: a box must start at a multiple of 16 bytes in its row");
    unsigned bytes = map.box[0] * map.element_bytes;
    require(map.swizzle_bytes == 0 || map.swizzle_bytes == bytes,
            "TMA: the CPU models only swizzles that are as wide as a row of the box");
    for (unsigned axis = 1; axis < map.rank; ++axis) bytes *= map.box[axis];
    shared_offset(load.to, bytes, "TMA: the tile is outside dynamic shared memory", site);
    return bytes;
  }

  STOKER_HOST_UNCHECKED void add(const Load& load, unsigned long long entry) {
    if (entry_ != entry) entry_ = entry, count_ = 0;
    if (count_ == kCapacity) {
      copy_box(loads_[0]);
      __builtin_memmove(loads_, loads_ + 1, --count_ * sizeof(Load));
    }
    loads_[count_++] = load;
  }

  // Moves 16 bytes at a time. A swizzle changes bits 4 to 6 of their address by bits 7 to 9.
  STOKER_HOST_UNCHECKED static void copy_box(const Load& load) {
    const TensorMap& map = load.map;
    const size_t swizzled_bits = map.swizzle_bytes == 0 ? 0 : map.swizzle_bytes - 16;
    const long long row_bytes = static_cast<long long>(map.sizes[0]) * map.element_bytes;
    unsigned rows = 1;
    for (unsigned axis = 1; axis < map.rank; ++axis) rows *= map.box[axis];
    size_t to = reinterpret_cast<size_t>(load.to);
    for (unsigned row = 0; row < rows; ++row) {
      size_t from = map.address;
      bool is_inside = true;
      for (unsigned axis = 1, rest = row; axis < map.rank; rest /= map.box[axis++]) {
        const long long index = static_cast<long long>(load.start[axis]) + rest % map.box[axis];
        is_inside = is_inside && index >= 0 && index < map.sizes[axis];
        from += index * map.strides[axis];
      }
      long long byte = static_cast<long long>(load.start[0]) * map.element_bytes;
      for (unsigned i = 0; i < map.box[0] * map.element_bytes / 16; ++i, byte += 16, to += 16) {
        char* chunk = reinterpret_cast<char*>(to ^ (to >> 3 & swizzled_bits));
        const long long left = is_inside && byte >= 0 ? row_bytes - byte : 0;
        if (left < 16) __builtin_memset(chunk, 0, 16);
        if (left <= 0) continue;
        __builtin_memcpy(chunk, reinterpret_cast<char*>(from + byte), left < 16 ? left : 16);
      }
    }
  }

  unsigned long long entry_;  // What an earlier block left in flight is dropped.
  unsigned count_;
  Load loads_[kCapacity];
};

// One thread's stores from shared to global memory in flight, oldest first.
class BulkStores {
 public:
  STOKER_HOST_UNCHECKED static BulkStores& own() {
    static thread_local BulkStores all[kMaxThreads];
    BulkStores& stores = all[block->thread];
    if (stores.entry_ != blocks_entered) stores.entry_ = blocks_entered, stores.count_ = 0;
    return stores;
  }

  STOKER_HOST_UNCHECKED void start(void* to, const void* from, unsigned bytes, const Site& site) {
    if ((reinterpret_cast<size_t>(to) | reinterpret_cast<size_t>(from) | bytes) % 16 != 0) {
      fail("TMA: a store's addresses and size must be multiples of 16", site.file, site.line);
    }
    const unsigned offset =
        shared_offset(from, bytes, "TMA: a store's source is outside dynamic shared memory", site);
    if (count_ == kCapacity) wait();
    stores_[count_++] = {to, offset, bytes};
  }

  STOKER_HOST_UNCHECKED void wait() {
    for (unsigned i = 0; i < count_; ++i) {
      const Store& store = stores_[i];
      __builtin_memcpy(store.to, static_cast<char*>(block->shared) + store.offset, store.bytes);
    }
    count_ = 0;
  }

 private:
  struct Store {
    void* to;
    unsigned offset, bytes;
  };

  static constexpr unsigned kCapacity = 7;

  unsigned long long entry_;  // What an earlier block left in flight is dropped.
  unsigned count_;
  Store stores_[kCapacity];
};

}  // namespace stoker_host
