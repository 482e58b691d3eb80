#pragma once

// Barriers for some of a block's threads (from sm_90 on).

#include <stoker/cluster.cuh>

#ifdef __STOKER_HOST__
#include <model/bulk_copies.h>
#endif

namespace stoker {

// An mbarrier, which lives in shared memory. A phase ends when its count of threads have arrived
// and the bytes that they announced have been copied. The next phase then begins. Phases alternate
// between the parities 0 and 1, so a waiter must not fall two phases behind.
class Mbarrier {
 public:
  // One thread calls it, and then the block or the cluster synchronizes.
  __device__ __forceinline__ void init(int count, STOKER_CALLER("Mbarrier::init()")) {
#ifdef __STOKER_HOST__
    state.init(count, site);
#else
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], %1; fence.mbarrier_init.release.cluster;" ::"r"(
            shared_address(this)),
        "r"(count)
        : "memory");
#endif
  }

  __device__ __forceinline__ void arrive(STOKER_CALLER("Mbarrier::arrive()")) {
#ifdef __STOKER_HOST__
    state.update(1, 0, site);
#else
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
#endif
  }

  // Arrives, and makes the phase also wait for copies of so many bytes.
  __device__ __forceinline__ void arrive_expecting(int bytes,
                                                   STOKER_CALLER("Mbarrier::arrive_expecting()")) {
#ifdef __STOKER_HOST__
    state.update(1, bytes, site);
#else
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
        "r"(bytes)
        : "memory");
#endif
  }

  // Arrives at the same barrier of a block in the cluster. It does not publish this thread's
  // writes.
  __device__ __forceinline__ void arrive_in_block(int rank,
                                                  STOKER_CALLER("Mbarrier::arrive_in_block()")) {
#ifdef __STOKER_HOST__
    stoker_host::in_block(&state, rank, site)->update(1, 0, site);
#else
    asm volatile(
        "{ .reg .b32 other; mapa.shared::cluster.u32 other, %0, %1; "
        "mbarrier.arrive.shared::cluster.b64 _, [other]; }" ::"r"(shared_address(this)),
        "r"(rank)
        : "memory");
#endif
  }

  // Waits for the end of a phase of this parity. On a new barrier, a wait for 1 returns at once.
  __device__ __forceinline__ void wait(int parity, STOKER_CALLER("Mbarrier::wait()")) {
#ifdef __STOKER_HOST__
    state.wait(parity, site);
    stoker_host::TileLoads::finish(&state, parity);
#else
    asm volatile(
        "{ .reg .pred ended; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1; "
        "@!ended bra AGAIN; }" ::"r"(shared_address(this)),
        "r"(parity)
        : "memory");
#endif
  }

#ifdef __STOKER_HOST__
  stoker_host::Mbarrier state;
#else
  uint64_t state;
#endif
};

// As __syncthreads(), for kThreads threads in whole warps. Each such group has its own kId, 1
// to 15.
template <int kId, int kThreads>
__device__ __forceinline__ void sync_threads(STOKER_CALLER("sync_threads()")) {
#ifdef __STOKER_HOST__
  stoker_host::sync_named(kId, kThreads, site);
#else
  asm volatile("bar.sync %0, %1;" ::"n"(kId), "n"(kThreads) : "memory");
#endif
}

// The whole warp calls it, and it is true in one lane, which is always the same. In a branch on it
// the compiler can use the warp's uniform registers, as the copy engine's instructions need.
__device__ __forceinline__ bool elect_one(STOKER_CALLER("elect_one()")) {
#ifdef __STOKER_HOST__
  __syncwarp(~0U, site);
  return stoker_host::own_lane() == 0;
#else
  int elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
#endif
}

}  // namespace stoker
