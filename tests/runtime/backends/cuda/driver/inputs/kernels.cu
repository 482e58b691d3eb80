// One kernel for each thing that a cubin can say.

struct Large {
  char bytes[5000];  // Parameters of over 4 KiB get records of another kind.
};

struct alignas(128) TensorMap {
  char bytes[128];
};

__device__ __noinline__ float pick(const float* from, int count) {
  float copy[100];
  for (int i = 0; i < count; ++i) copy[i] = from[i];
  return copy[count / 2];
}

template <int kValue>
__global__ void instance(int* out) {
  *out = kValue;
}
template __global__ void instance<7>(int*);

extern "C" {

__global__ void nothing() {}

__global__ void mixed(char a, float* out, short b, double c,
                      const __grid_constant__ TensorMap map) {
  *out = a + b + c + map.bytes[3];
}

__global__ void large(Large large, int* out) { *out = large.bytes[*out]; }

__global__ void __launch_bounds__(96) bounded(float* data) {
  __shared__ float tile[100];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[99 - threadIdx.x];
}

__global__ void dynamic(float* data) {
  extern __shared__ float rest[];
  rest[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = rest[99 - threadIdx.x];
}

__global__ void local_array(float* data, int count) { *data = pick(data, count); }

__global__ void __maxnreg__(24) spilling(volatile float* data) {
  float held[48];
#pragma unroll
  for (int i = 0; i < 48; ++i) held[i] = data[i];
#pragma unroll
  for (int i = 0; i < 48; ++i) data[i] = held[47 - i];
}

#if __CUDA_ARCH__ >= 900
__global__ void __cluster_dims__(2, 2, 1) clustered(float* out) { *out = 1; }
#endif
}
