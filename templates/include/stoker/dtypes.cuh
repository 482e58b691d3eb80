#pragma once

// The CUDA C++ types that {{dtype}} renders as, and the fixed-width integers.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <stdint.h>

#if __has_include(<cuda_fp4.h>)  // Since CUDA 12.8.
#include <cuda_fp4.h>
#endif
