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
