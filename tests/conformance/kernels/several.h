#include "portable.h"

extern "C" KERNEL void nothing() {}

KERNEL void add(GLOBAL int* data, int amount) { data[BLOCK * kLineWords] += amount + BLOCK; }

#ifdef CONFORMANCE_ASCEND
// Its dynamic UB is only asked for: not every chip has the means to declare it.
extern "C" KERNEL void through_shared(GLOBAL int* out, int words) { *out = words; }

extern "C" __global__ __mix__(1, 2) void teamwork(GLOBAL int* data) {
  if ASCEND_IS_AIV {
    data[BLOCK * kLineWords] = 1 + BLOCK;
  }
}
#else
extern "C" KERNEL void through_shared(int* out, int words) {
  extern __shared__ int shared[];
  for (int i = 0; i < words; ++i) shared[i] = i + 1;
  *out = shared[words - shared[0]];
}

extern "C" KERNEL void teamwork(int* data) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  data[thread * kLineWords] = 1 + thread;
}
#endif
