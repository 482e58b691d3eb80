#pragma once

// Lets one kernel be both CUDA and Ascend C.

#ifdef CONFORMANCE_ASCEND
#include <kernel_operator.h>
#define KERNEL __global__ __vector__
#define GLOBAL __gm__
#define BLOCK AscendC::GetBlockIdx()
#define BY_VALUE const
#define MAP_ALIGNMENT 8
#else
#define KERNEL __global__
#define GLOBAL
#define BLOCK blockIdx.x
#define BY_VALUE const __grid_constant__
#define MAP_ALIGNMENT 128
#endif

// Ascend's cores write whole cache lines back, so each block keeps to a line of its own.
constexpr int kLineWords = 32;
