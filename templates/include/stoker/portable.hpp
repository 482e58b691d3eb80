#pragma once

// For scalar code that a template's CUDA and Ascend C sources share.

#ifdef __CUDACC__
#include <stdint.h>
#define STOKER_DEVICE __device__ __forceinline__
#define STOKER_GLOBAL  // The address space of a pointer to a tensor.
#else
#include <kernel_operator.h>
#define STOKER_DEVICE __aicore__ inline
#define STOKER_GLOBAL __gm__
#endif
