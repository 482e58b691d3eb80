// Each kernel hands one instruction's registers in and out as they are.

#include <stoker/async_copy.cuh>
#include <stoker/barrier.cuh>
#include <stoker/wgmma.cuh>

using namespace stoker;

extern __shared__ __align__(1024) char shared[];

template <typename T>
__device__ void multiply_registers(const uint32_t* a, const uint32_t* b, float* d) {
  mma<T>(reinterpret_cast<float (*)[1][4]>(d)[threadIdx.x],
         reinterpret_cast<const uint32_t (*)[4]>(a)[threadIdx.x],
         reinterpret_cast<const uint32_t (*)[1][2]>(b)[threadIdx.x]);
}

extern "C" __global__ void warp_product(const uint32_t* a, const uint32_t* b, float* d, int bits) {
  if (bits == 8) multiply_registers<__nv_fp8_e4m3>(a, b, d);
  if (bits == 16) multiply_registers<__nv_bfloat16>(a, b, d);
}

extern "C" __global__ void load(const uint4* rows, uint32_t (*to)[4], int transpose) {
  char* own = shared + 16 * threadIdx.x;
  copy_async(own, rows + threadIdx.x);
  commit_copies();
  wait_for_copies();
  __syncwarp();
  transpose ? load_matrices<true>(to[threadIdx.x], own) : load_matrices(to[threadIdx.x], own);
}

extern "C" __global__ void store(const uint32_t (*from)[4], uint4* rows) {
  store_matrices(shared + 16 * threadIdx.x, from[threadIdx.x]);
  __syncwarp();
  rows[threadIdx.x] = reinterpret_cast<uint4*>(shared)[threadIdx.x];
}

// `tiles` is an image of shared memory: 64 rows of a, then 64 of b.
extern "C" __global__ void warpgroup_product(const uint4* tiles, float (*d)[4][4],
                                             uint64_t* descriptor, int bits) {
  for (int i = threadIdx.x; i < 1024; i += 128) reinterpret_cast<uint4*>(shared)[i] = tiles[i];
  share_with_wgmma();
  __syncthreads();
  float (&own)[4][4] = d[threadIdx.x];
  begin_wgmma(own);
  for (int slice = 0; slice < 4; ++slice) {
    const uint64_t a = describe_tile(shared, slice);
    const uint64_t b = describe_tile(shared + 64 * 128, slice);
    if (bits == 8) wgmma<__nv_fp8_e4m3>(own, a, b, slice > 0);
    if (bits == 16) wgmma<__nv_bfloat16>(own, a, b, slice > 0);
  }
  commit_wgmma();
  wait_for_wgmma(own);
  if (threadIdx.x == 0) *descriptor = describe_tile(shared, 0);
}

// The same with a b of 32 rows of k and 128 columns. The second half of a comes in registers.
extern "C" __global__ void transposed_product(const uint4* tiles, const uint32_t (*a)[4],
                                              float (*d)[16][4], uint64_t* descriptor) {
  for (int i = threadIdx.x; i < 1024; i += 128) reinterpret_cast<uint4*>(shared)[i] = tiles[i];
  share_with_wgmma();
  __syncthreads();
  begin_wgmma(d[threadIdx.x]);
  const auto b = [](int slice) { return describe_transposed(shared + 64 * 128, slice, 4096); };
  wgmma<__nv_bfloat16, true>(d[threadIdx.x], describe_tile(shared, 0), b(0), false);
  wgmma<__nv_bfloat16, true>(d[threadIdx.x], a[threadIdx.x], b(1), true);
  commit_wgmma();
  wait_for_wgmma(d[threadIdx.x]);
  if (threadIdx.x == 0) *descriptor = describe_transposed(shared, 0, 4096);
}

// Warp 4 overwrites the operands as soon as the others release them, before or after their wait.
extern "C" __global__ void release_operands(float* sum, int is_early) {
  __shared__ Mbarrier released;
  if (threadIdx.x == 0) released.init(128), memset(shared, 0, 64 * 128);
  __syncthreads();
  if (threadIdx.x >= 128) {
    released.wait(0);
    memset(shared, 0xff, 64 * 128);
    return;
  }
  float d[2][4];
  begin_wgmma(d);
  wgmma<__half>(d, describe_tile(shared, 0), describe_tile(shared, 0), false);
  commit_wgmma();
  if (is_early) released.arrive();
  wait_for_wgmma(d);
  if (!is_early) released.arrive();
  atomicAdd(sum, d[0][0]);
}

// What two copies have brought before any wait, after a wait for the first, and after one for both.
extern "C" __global__ void copy_in_groups(const int* from, int (*seen)[2]) {
  int* to = reinterpret_cast<int*>(shared);
  const auto look = [&](int when) { seen[when][0] = to[0], seen[when][1] = to[1]; };
  to[0] = to[1] = 5;
  copy_async<4>(to, from);
  commit_copies();
  copy_async<4>(to + 1, nullptr, false);
  commit_copies();
  look(0);
  wait_for_copies<1>();
  look(1);
  wait_for_copies<0>();
  look(2);
}
