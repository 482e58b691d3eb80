#include "../portable.h"

template <typename T, int kCols>
KERNEL void offset_rows(GLOBAL T* x, GLOBAL T* y, int offset) {
  for (int i = BLOCK * kCols; i < (BLOCK + 1) * kCols; ++i) y[i] = x[i] + offset;
}
