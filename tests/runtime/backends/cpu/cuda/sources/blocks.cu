// Grids, shared memory, barriers and atomics. A kernel without an output checks itself.

#include <cooperative_groups.h>

extern "C" __global__ void count_visits(int* visits) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  __syncthreads();
  assert(thread == (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x);
  visits[block * blockDim.x * blockDim.y * blockDim.z + thread] += 1;
}

extern "C" __global__ void tree_sum(const int* in, int* sums) {
  __shared__ int values[1024];
  values[threadIdx.x] = in[blockIdx.x * blockDim.x + threadIdx.x];
  for (unsigned step = blockDim.x / 2; step > 0; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) values[threadIdx.x] += values[threadIdx.x + step];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = values[0];
}

extern __shared__ unsigned outside[];

template <typename T>
__device__ T* dynamic_as() {
  extern __shared__ __align__(16) unsigned char bytes[];
  return reinterpret_cast<T*>(bytes);
}

extern "C" __global__ void dynamic_aliases() {
  extern __shared__ float4 first[], second[];
  __shared__ extern double rows[][2];
  __shared__ alignas(256) float fixed[4];
  assert(reinterpret_cast<size_t>(fixed) % 256 == 0);
  assert(static_cast<void*>(first) == outside && static_cast<void*>(rows) == dynamic_as<int>());
  assert(first == second && static_cast<void*>(fixed) != first);
  outside[threadIdx.x] = blockIdx.x + threadIdx.x;
  __syncthreads();
  const auto mirrored = [=](unsigned i) {
    return reinterpret_cast<unsigned*>(first)[blockDim.x - 1 - i];
  };
  assert(mirrored(threadIdx.x) == blockIdx.x + blockDim.x - 1 - threadIdx.x);
}

extern "C" __global__ void barrier_votes() {
  const int threads = blockDim.x;
  assert(__syncthreads_count(threadIdx.x % 3 == 0) == (threads + 2) / 3);
  assert(__syncthreads_and(7));
  assert(!__syncthreads_and(threadIdx.x != blockDim.x - 1));
  assert(__syncthreads_or(threadIdx.x == blockDim.x - 1));
  assert(!__syncthreads_or(0));
}

struct Totals {
  int count, lowest, highest;
  unsigned wrapped, bits, toggled;
  float real;
  double precise;
  unsigned long long wide;
};

extern "C" __global__ void accumulate(Totals* totals) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(&totals->count, 3);
  atomicSub(&totals->count, 1);
  atomicMin(&totals->lowest, -i);
  atomicMax(&totals->highest, i);
  atomicInc(&totals->wrapped, 999);
  atomicOr(&totals->bits, 1U << i % 20);
  atomicXor(&totals->toggled, i + 1);
  atomicAdd(&totals->real, 0.5F);
  atomicAdd(&totals->precise, 0.25);
  for (auto seen = 0ULL, tried = 1ULL; seen != tried;) {
    tried = seen;
    seen = atomicCAS(&totals->wide, tried, tried + (1ULL << 32));
  }
}

// The first warp waits for the last, and each block for the one before.
extern "C" __global__ void relay(int* turn) {
  static __shared__ int ready;
  if (threadIdx.x == 0) ready = 0;
  __syncthreads();
  if (threadIdx.x == blockDim.x - 1) atomicExch(&ready, 1);
  if (threadIdx.x != 0) return;
  while (atomicAdd(&ready, 0) == 0) {
  }
  while (atomicCAS(turn, blockIdx.x, blockIdx.x + 1) != blockIdx.x) {
  }
}

// Each warp waits for the one after it.
extern "C" __global__ void countdown() {
  __shared__ volatile int turn;
  turn = 3;
  __syncthreads();
  if (threadIdx.x == 0) {
    while (turn != 0);
  } else if (threadIdx.x == 32) {
    int seen;
    do seen = turn;
    while (seen > 1);
  } else if (threadIdx.x == 64) {
    while (!(turn == 2)) {
    }
  }
  if (threadIdx.x % 32 == 0) turn = turn - 1;
  __syncthreads();
  assert(turn == -1);
}

extern "C" __global__ void rotate_grid(int* values, int rounds) {
  const auto grid = cooperative_groups::this_grid();
  for (int round = 0; round < rounds; ++round) {
    const int next = values[(grid.thread_rank() + 1) % grid.size()];
    grid.sync();
    values[grid.thread_rank()] = next;
    grid.sync();
  }
}

__constant__ int kWeights[3] = {2, 3, 5};
__device__ int tally;

extern "C" __global__ void add_weights() { atomicAdd(&tally, kWeights[threadIdx.x]); }
extern "C" __global__ void read_tally(int* out) { *out = tally; }

extern "C" __global__ void large_frame(int* out, int stride) {
  int local[100000];
  for (int i = 0; i < 100000; i += stride) local[i] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = local[0] + local[stride * 7];
}

extern "C" __global__ void greet(int number) { printf("block %u says %d\n", blockIdx.x, number); }
extern "C" __global__ void divide(float* out, float a, float b) { *out = a / b; }
