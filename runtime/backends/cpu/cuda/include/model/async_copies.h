#pragma once

// cp.async, behind <stoker/async_copy.cuh>. A copy's destination turns to NaNs at once, and gets
// its bytes only when the thread waits for them. So a missing wait gives a wrong result.

#include "../cuda_runtime.h"

namespace stoker_host {

// One thread's copies in flight, oldest first.
class AsyncCopies {
 public:
  STOKER_HOST_UNCHECKED static AsyncCopies& own() {
    static thread_local AsyncCopies all[kMaxThreads];
    static thread_local Copy pool[kPoolSize];
    AsyncCopies& copies = all[block->thread];
    if (copies.entry_ != blocks_entered) {
      const unsigned share = kPoolSize / (blockDim.x * blockDim.y * blockDim.z);
      copies = {};
      copies.entry_ = blocks_entered;
      copies.capacity_ = 1U << (31 - __builtin_clz(share));
      copies.ring_ = pool + block->thread * copies.capacity_;
    }
    return copies;
  }

  STOKER_HOST_UNCHECKED void start(void* to, const void* from, unsigned short size, bool valid,
                                   STOKER_HOST_SITE("cp.async")) {
    if ((reinterpret_cast<size_t>(to) | (valid ? reinterpret_cast<size_t>(from) : 0)) % size != 0) {
      fail("cp.async: misaligned address", site.file, site.line);
    }
    if (end_ - begin_ == capacity_) finish_oldest();
    __builtin_memset(to, 0xff, size);
    at(end_++) = {to, valid ? from : nullptr, groups_, size};
  }

  void commit() { ++groups_; }

  STOKER_HOST_UNCHECKED void wait(unsigned pending_groups) {
    while (begin_ != end_ && at(begin_).group + pending_groups < groups_) finish_oldest();
  }

 private:
  struct Copy {
    void* to;
    const void* from;  // Null for zeros.
    unsigned group;
    unsigned short size;
  };

  static constexpr unsigned kPoolSize = 16384;  // Enough to fill shared memory 16 bytes at a time.

  STOKER_HOST_UNCHECKED Copy& at(unsigned number) { return ring_[number & (capacity_ - 1)]; }

  STOKER_HOST_UNCHECKED void finish_oldest() {
    const Copy& copy = at(begin_++);
    if (copy.from == nullptr) {
      __builtin_memset(copy.to, 0, copy.size);
    } else {
      __builtin_memcpy(copy.to, copy.from, copy.size);
    }
  }

  unsigned long long entry_;  // What an earlier block left in flight is dropped.
  Copy* ring_;
  unsigned capacity_, begin_, end_, groups_;
};

}  // namespace stoker_host
