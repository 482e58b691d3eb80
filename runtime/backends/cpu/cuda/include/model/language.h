#pragma once

// CUDA's keywords and built-in variables, and the parts of the C library that a device has.

// libstdc++ puts headers of its own before these two, which take longer to read than all the rest.
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>
#include <stdlib.h>
#undef _GLIBCXX_INCLUDE_NEXT_C_HEADERS

#include <assert.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "../../kernel.h"
#include "vectors.h"

#define __CUDACC__ 1

// The toolchain tries several values for a source that tests __CUDA_ARCH__ (see readings.hpp),
// unless the user has chosen one. With 0 or none, the source is read as for the host.
#ifdef STOKER_HOST_ARCH
namespace stoker_host {
constexpr bool kChosenArch = true;
}
#if STOKER_HOST_ARCH != 0 && !defined(__CUDA_ARCH__)
#define __CUDA_ARCH__ STOKER_HOST_ARCH
#if STOKER_HOST_ARCH >= 900
#define __CUDA_ARCH_SPECIFIC__ STOKER_HOST_ARCH
#define __CUDA_ARCH_FAMILY_SPECIFIC__ STOKER_HOST_ARCH
#endif
#if STOKER_HOST_ARCH == 900
#define __CUDA_ARCH_FEAT_SM90_ALL 1
#elif STOKER_HOST_ARCH == 1000
#define __CUDA_ARCH_FEAT_SM100_ALL 1
#elif STOKER_HOST_ARCH == 1200
#define __CUDA_ARCH_FEAT_SM120_ALL 1
#endif
#endif
#endif

#define __host__
#define __device__
#define __constant__
#define __managed__
#define __grid_constant__
#define __shared__ __shared__  // For the rewriter.
#define __forceinline__ inline __attribute__((always_inline))
#define __inline_hint__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __maxnreg__(registers)
#define __launch_bounds__(...) STOKER_HOST_TRAITS(::stoker_host::launch_bounds(__VA_ARGS__))
#define __cluster_dims__(...) STOKER_HOST_TRAITS(::stoker_host::cluster_dims(__VA_ARGS__))
#ifndef __clang__
#define __builtin_assume(condition) static_cast<void>(0)
#endif

// Enough of the runtime's types for a launcher that shares a file with its kernel.
using cudaStream_t = struct CUstream_st*;
enum cudaError { cudaSuccess = 0 };
using cudaError_t = cudaError;

static thread_local uint3 threadIdx;
static thread_local uint3 blockIdx;
static thread_local dim3 blockDim(0, 0, 0);
static thread_local dim3 gridDim(0, 0, 0);
constexpr int warpSize = stoker_host::kWarpSize;

namespace stoker_host {

static thread_local unsigned long long blocks_entered;  // Tells one block's state from the next's.

STOKER_HOST_UNCHECKED static void* enter(Block* entered) {
  block = entered;
  ++blocks_entered;
  blockIdx = {entered->index.x, entered->index.y, entered->index.z};
  blockDim = {entered->size.x, entered->size.y, entered->size.z};
  gridDim = {entered->grid.x, entered->grid.y, entered->grid.z};
  return &threadIdx;
}

// The offset of a range in dynamic shared memory. Fails with `problem` if it is not all there.
STOKER_HOST_UNCHECKED inline unsigned shared_offset(const void* address, size_t bytes,
                                                    const char* problem, const Site& site) {
  const size_t offset = reinterpret_cast<size_t>(address) - reinterpret_cast<size_t>(block->shared);
  if (offset > block->shared_bytes || bytes > block->shared_bytes - offset) {
    fail(problem, site.file, site.line);
  }
  return offset;
}

constexpr Traits launch_bounds(unsigned threads, unsigned /*blocks*/ = 0,
                               unsigned /*cluster*/ = 0) {
  return {threads, {}, 0, 0};
}

constexpr Traits cluster_dims(unsigned x = 1, unsigned y = 1, unsigned z = 1) {
  return {0, {x, y, z}, 0, 0};
}

// The little of <type_traits> that the model needs.
template <bool kCondition, typename T>
struct Enable {};
template <typename T>
struct Enable<true, T> {
  using Type = T;
};
template <bool kCondition, typename T = int>
using If = typename Enable<kCondition, T>::Type;

// A parameter of this type is converted, not deduced from.
template <typename T>
using Exactly = typename Enable<sizeof(T) != 0, T>::Type;

template <typename T, typename... Others>
constexpr bool kIsOneOf = (__is_same(T, Others) || ...);
template <typename T>
constexpr bool kIsReal = kIsOneOf<T, float, double>;
template <typename T>
constexpr bool kIsInteger =
    kIsOneOf<T, char, signed char, unsigned char, short, unsigned short, int, unsigned, long,
             unsigned long, long long, unsigned long long>;

}  // namespace stoker_host

[[noreturn]] inline void __trap(STOKER_HOST_SITE("__trap()")) { stoker_host::fail(site); }
[[noreturn]] inline void __brkpt(STOKER_HOST_SITE("__brkpt()")) { stoker_host::fail(site); }
#define __builtin_trap() __trap()

// It counts nanoseconds.
inline long long clock64() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

// A launch is complete before the next begins.
inline void cudaGridDependencySynchronize() {}
inline void cudaTriggerProgrammaticLaunchCompletion() {}

// The CPU has no caches to choose among.
#define STOKER_HOST_LOAD(name)      \
  template <typename T>             \
  inline T name(const T* address) { \
    return *address;                \
  }
#define STOKER_HOST_STORE(name)                                 \
  template <typename T>                                         \
  inline void name(T* address, stoker_host::Exactly<T> value) { \
    *address = value;                                           \
  }
STOKER_HOST_LOAD(__ldg)
STOKER_HOST_LOAD(__ldca)
STOKER_HOST_LOAD(__ldcg)
STOKER_HOST_LOAD(__ldcs)
STOKER_HOST_LOAD(__ldlu)
STOKER_HOST_STORE(__stwb)
STOKER_HOST_STORE(__stcg)
STOKER_HOST_STORE(__stcs)
STOKER_HOST_STORE(__stwt)

template <typename T>
inline T __ldcv(const T* address) {
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  return *address;
}
