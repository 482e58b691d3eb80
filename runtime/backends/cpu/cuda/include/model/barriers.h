#pragma once

// mbarrier and named barriers, behind <stoker/barrier.cuh>.

#include "clusters.h"

namespace stoker_host {

// The 8 bytes of an mbarrier. A phase ends when no arrivals and no bytes are pending.
class Mbarrier {
 public:
  STOKER_HOST_UNCHECKED void init(unsigned arrivals, const Site& site) {
    if (arrivals == 0 || arrivals > kMostArrivals) {
      fail("mbarrier: the count must be 1 to 32,767 on the CPU", site.file, site.line);
    }
    mark_ = kMark;
    parity_ = 0;
    expected_ = pending_ = arrivals;
    bytes_ = 0;
  }

  STOKER_HOST_UNCHECKED void update(unsigned arrivals, long long bytes, const Site& site) {
    check(site);
    if (arrivals > pending_) {
      fail("mbarrier: more arrivals in one phase than its count", site.file, site.line);
    }
    bytes += bytes_;
    if (bytes > kMostBytes || bytes < -kMostBytes) {
      fail("mbarrier: over 2^20 - 1 bytes are pending", site.file, site.line);
    }
    bytes_ = bytes;
    pending_ -= arrivals;
    if (pending_ != 0 || bytes != 0) return;
    pending_ = expected_;
    parity_ ^= 1;
  }

  // Of the phase that is in progress.
  STOKER_HOST_UNCHECKED unsigned parity() const { return parity_; }

  STOKER_HOST_UNCHECKED void wait(unsigned parity, const Site& site) const {
    check(site);
    const Waiter waiter{this, parity};
    block->wait(block, &site, has_ended, &waiter);
  }

 private:
  struct Waiter {
    const Mbarrier* barrier;
    unsigned parity;
  };

  static constexpr unsigned kMark = 0xba5;
  static constexpr unsigned kMostArrivals = (1 << 15) - 1;
  static constexpr int kMostBytes = (1 << 20) - 1;

  STOKER_HOST_UNCHECKED static bool has_ended(const void* context) {
    const Waiter& waiter = *static_cast<const Waiter*>(context);
    return waiter.barrier->parity_ != waiter.parity;
  }

  STOKER_HOST_UNCHECKED void check(const Site& site) const {
    if (mark_ == kMark) return;
    fail("mbarrier: it is used before init(), or was overwritten", site.file, site.line);
  }

  unsigned long long mark_ : 12, parity_ : 1, expected_ : 15, pending_ : 15;
  long long bytes_ : 21;
};
static_assert(sizeof(Mbarrier) == 8);

// bar.sync with a thread count.
STOKER_HOST_UNCHECKED inline void sync_named(unsigned id, unsigned threads, const Site& site) {
  struct Named {
    unsigned long long entry;  // What an earlier block left here is dropped.
    unsigned threads, arrived, passed;
  };
  struct Waiter {
    const Named* barrier;
    unsigned passed;
  };
  static thread_local Named all[16];
  if (id == 0 || id >= 16 || threads == 0 || threads % kWarpSize != 0) {
    fail("a named barrier needs an id of 1 to 15, and whole warps", site.file, site.line);
  }
  Named& barrier = all[id];
  if (barrier.entry != blocks_entered) barrier = {blocks_entered, 0, 0, 0};
  if (barrier.arrived != 0 && barrier.threads != threads) {
    fail("the threads at a named barrier give different counts", site.file, site.line);
  }
  const Waiter own{&barrier, barrier.passed};
  barrier.threads = threads;
  if (++barrier.arrived == threads) barrier.arrived = 0, ++barrier.passed;
  const auto is_open = [](const void* context) {
    const Waiter& waiter = *static_cast<const Waiter*>(context);
    return waiter.barrier->passed != waiter.passed;
  };
  block->wait(block, &site, is_open, &own);
}

}  // namespace stoker_host
