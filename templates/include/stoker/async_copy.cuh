#pragma once

// Copies from global to shared memory that run beside the thread (cp.async, from sm_80 on).
//
// A thread starts copies, closes them into a group with commit_copies(), and later waits for its
// own groups. Other threads may read the bytes after a barrier that follows that wait.

#include <stdint.h>

#ifdef __STOKER_HOST__
#include <model/async_copies.h>
#endif

namespace stoker {

// Where the 16 bytes numbered `chunk` of a row lie in a tile whose rows have kRowBytes. The same
// chunk of eight rows in a row falls into different banks, which is what load_matrices() reads.
template <int kRowBytes = 128>
__host__ __device__ constexpr int swizzled(int row, int chunk) {
  static_assert(kRowBytes % 128 == 0);
  return row * kRowBytes + (chunk ^ (row & 7)) * 16;
}

// Both addresses are multiples of kBytes. Unless `valid`, it reads nothing and writes zeros.
template <int kBytes = 16>
__device__ __forceinline__ void copy_async(void* shared, const void* global, bool valid = true) {
  static_assert(kBytes == 4 || kBytes == 8 || kBytes == 16);
#ifdef __STOKER_HOST__
  stoker_host::AsyncCopies::own().start(shared, global, kBytes, valid);
#else
  const auto to = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  const size_t from = __cvta_generic_to_global(global);
  const int read = valid ? kBytes : 0;
  if constexpr (kBytes == 16) {  // Only this size can go past L1.
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(read)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(from), "n"(kBytes),
                 "r"(read)
                 : "memory");
  }
#endif
}

// A group may be empty.
__device__ __forceinline__ void commit_copies() {
#ifdef __STOKER_HOST__
  stoker_host::AsyncCopies::own().commit();
#else
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's groups but the newest kPending.
template <int kPending = 0>
__device__ __forceinline__ void wait_for_copies() {
#ifdef __STOKER_HOST__
  stoker_host::AsyncCopies::own().wait(kPending);
#else
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

}  // namespace stoker
