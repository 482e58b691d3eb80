// Writes in every way that a kernel can, at an index that the caller picks.

#include <initializer_list>

struct Indirect {
  float* memory;
};

__device__ float global[4];

extern "C" __global__ void writes(float* y, const long long* table, Indirect indirect, int way,
                                  int at) {
  __shared__ float shared[4];
  float own[4096] = {};
  const float ones[2] = {1, 1};
  switch (way) {
    case 0:
      y[at] = 1;
      break;
    case 1:
      *reinterpret_cast<float4*>(y + at) = {1, 1, 1, 1};
      break;
    case 2:
      atomicAdd(y + at, 1.0F);
      break;
    case 3:
      memset(y, 1, (at + 1) * sizeof(float));
      break;
    case 4:
      memcpy(y + at - 1, ones, at > 0 ? sizeof(ones) : 0);
      break;
    case 5:
      reinterpret_cast<float*>(*table)[at] = 1;
      break;
    case 6:
      indirect.memory[at] = 1;
      break;
    default:
      __syncthreads();
      if (__shfl_xor_sync(3, threadIdx.x, 1) == 0) return;  // The model writes to both stacks.
      float* const heap = static_cast<float*>(malloc(16));
      float* const array = new float[4];
      for (volatile float* memory : {global, shared, own + 4092, heap, array}) {
        memory[at] = 1;
        *y += memory[at];
      }
      free(heap);
      delete[] array;
  }
}
