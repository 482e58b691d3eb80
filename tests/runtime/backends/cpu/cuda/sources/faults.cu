// Kernels that go wrong. A test finds a line by its comment.

#include <cooperative_groups.h>

extern "C" __global__ void two_barriers() {
  if (threadIdx.x < 16) {
    __syncthreads();  // first barrier
  } else {
    __syncthreads();  // second barrier
  }
}

extern "C" __global__ void early_exit(int* out) {
  if (threadIdx.x >= 40) return;
  const int count = __syncthreads_count(1);  // barrier after exit
  out[threadIdx.x] = count * 100 + __reduce_add_sync(0xffffffff, 1);
}

extern "C" __global__ void missing_lane() {
  if (threadIdx.x != 5) __shfl_xor_sync(0xffffffff, 1, 1);  // lonely shuffle
}

extern "C" __global__ void mixed_operations() {
  if (threadIdx.x < 8) {
    __ballot_sync(0xffffffff, 1);  // one operation
  } else {
    __syncwarp();  // another operation
  }
}

extern "C" __global__ void outside_mask() { __syncwarp(0xffff); }              // narrow mask
extern "C" __global__ void odd_width() { __shfl_sync(0xffffffff, 1, 0, 24); }  // odd width

extern "C" __global__ void absent_source(float* out) { *out = __shfl_sync(1, 2.0F, 1); }

extern "C" __global__ void asserts(unsigned block) {
  __syncthreads();
  assert(blockIdx.x != block || threadIdx.x != 3);  // assertion
}

extern "C" __global__ void traps() { __trap(); }  // trap

extern "C" __global__ void loads(const char* from, float4* to) {
  *to = *reinterpret_cast<const float4*>(from);  // load
}

extern "C" __global__ void loads_shared(float2* to, int offset) {
  extern __shared__ char dynamic[];
  *to = *reinterpret_cast<const float2*>(dynamic + offset);  // shared load
}

template <typename T>
__device__ void load_local(T* to, int offset) {
  alignas(16) float own[8];
  for (int i = 0; i < 8; ++i) own[i] = threadIdx.x * 10 + i;
  __syncthreads();  // So each thread has a stack of its own.
  to[threadIdx.x] = *reinterpret_cast<const T*>(own + offset);  // local load
}

extern "C" __global__ void loads_local_pair(float2* to, int offset) { load_local(to, offset); }
extern "C" __global__ void loads_local_four(float4* to, int offset) { load_local(to, offset); }

extern "C" __global__ void divides(int* out, int by) { *out = 7 / by; }  // division

extern "C" __global__ void fills_shared() {
  extern __shared__ int values[];
  values[threadIdx.x] = 1;
}

extern "C" __global__ void spins(int* flag) {
  while (atomicAdd(flag, 0) == 0) {
  }
}

extern "C" __global__ void grid_barrier(unsigned blocks) {
  if (blockIdx.x < blocks) cooperative_groups::this_grid().sync();  // grid barrier
}

extern "C" __global__ void __launch_bounds__(64, 2) bounded() {
  __shared__ volatile char bytes[40000];
  bytes[threadIdx.x] = 0;
}
