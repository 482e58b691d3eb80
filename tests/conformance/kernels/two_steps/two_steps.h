#include "../portable.h"

template <int kBias>
KERNEL void gather(GLOBAL int* x, GLOBAL int* sums) {
  sums[BLOCK * kLineWords] += x[BLOCK * kLineWords] + kBias;
}

KERNEL void finish(GLOBAL int* sums, GLOBAL int* calls, GLOBAL int* y, int increment) {
  y[BLOCK * kLineWords] = sums[BLOCK * kLineWords] + calls[BLOCK * kLineWords];
  calls[BLOCK * kLineWords] += increment;
}
