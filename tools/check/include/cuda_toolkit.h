#pragma once

// What Clang reads before a CUDA source, with a toolkit's headers.

// Only bodies that `stoker check` skips need this header, and it takes a quarter of the time.
#ifdef STOKER_SKIPS_BODIES
#define __CLANG_CUDA_TEXTURE_INTRINSICS_H__
#endif

#include <__clang_cuda_runtime_wrapper.h>

// Libraries choose their instructions by nvcc's version.
#define __CUDACC_VER_MAJOR__ (CUDA_VERSION / 1000)
#define __CUDACC_VER_MINOR__ (CUDA_VERSION % 1000 / 10)
#define __CUDACC_VER_BUILD__ 0

// Clang turns <<<...>>> into a call of this where it cannot tell the toolkit's version.
extern "C" unsigned cudaConfigureCall(dim3 grid, dim3 block, size_t shared = 0, void* stream = 0);

// Clang's headers have these loads and stores with a cache hint for some types or for none.
template <typename T>
struct stoker_same {
  using type = T;
};
#define STOKER_LOAD(name) \
  template <typename T>   \
  __device__ T name(const T*);
#define STOKER_STORE(name) \
  template <typename T>    \
  __device__ void name(T*, typename stoker_same<T>::type);
STOKER_LOAD(__ldca)
STOKER_LOAD(__ldcg)
STOKER_LOAD(__ldcs)
STOKER_LOAD(__ldcv)
STOKER_LOAD(__ldlu)
STOKER_STORE(__stcg)
STOKER_STORE(__stcs)
STOKER_STORE(__stwb)
STOKER_STORE(__stwt)
#undef STOKER_LOAD
#undef STOKER_STORE

__device__ float __tanhf(float);

// Clang would drop this attribute. Its arguments are the block and the cluster, as (x, y, z).
#undef __block_size__
#define STOKER_AXES(...) __VA_ARGS__
#define __block_size__(block, ...) \
  __attribute__((                  \
      annotate("stoker.block_size", STOKER_AXES block __VA_OPT__(, STOKER_AXES __VA_ARGS__))))
