// The operations of a warp. Each kernel checks itself.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_fp16.h>

#include <stoker/reduce.cuh>

constexpr unsigned kAll = 0xffffffff;

__device__ int own_lane() { return (threadIdx.y * blockDim.x + threadIdx.x) % warpSize; }

extern "C" __global__ void shuffles() {
  const int lane = own_lane();
  for (int width = 1; width <= 32; width *= 2) {
    const int first = lane / width * width;
    for (int n = 0; n < 32; ++n) {
      assert(__shfl_sync(kAll, lane, n - 7, width) == first + (n + 25) % width);
      assert(__shfl_up_sync(kAll, lane, n, width) == (lane - n >= first ? lane - n : lane));
      assert(__shfl_down_sync(kAll, lane, n, width) ==
             (lane + n < first + width ? lane + n : lane));
      assert(__shfl_xor_sync(kAll, lane, n, width) ==
             ((lane ^ n) < first + width ? lane ^ n : lane));
    }
  }
  assert(__shfl_xor_sync(kAll, lane + 0.1, 1) == (lane ^ 1) + 0.1);
  assert(__shfl_sync(kAll, -(1LL << 40) * lane, 3) == -3 * (1LL << 40));
  assert(__shfl_sync(kAll, static_cast<short>(-lane), 5) == -5);
  assert(__half2float(__shfl_sync(kAll, __int2half_rn(lane), 9)) == 9);
  assert(__high2float(__shfl_sync(kAll, __floats2half2_rn(0, lane), 11)) == 11);
}

extern "C" __global__ void votes() {
  const int lane = own_lane();
  assert(__ballot_sync(kAll, lane % 4 == 1) == 0x22222222);
  assert(__any_sync(kAll, lane == 31) && !__any_sync(kAll, 0));
  assert(__all_sync(kAll, 2) && !__all_sync(kAll, lane != 17));
  assert(__uni_sync(kAll, lane + 1) && !__uni_sync(kAll, lane));
  assert(__match_any_sync(kAll, lane / 8) == 0xffU << lane / 8 * 8);
  int same = 0;
  assert(__match_all_sync(kAll, 1.5, &same) == kAll && same);
  assert(__match_all_sync(kAll, lane / 31, &same) == 0 && !same);
  assert(__reduce_add_sync(kAll, lane) == 496);
  assert(__reduce_min_sync(kAll, lane - 5) == -5 && __reduce_max_sync(kAll, lane - 5) == 26);
  assert(__reduce_min_sync(kAll, lane - 5U) == 0 && __reduce_max_sync(kAll, lane - 5U) == ~0U);
  assert(__reduce_or_sync(kAll, lane + 0U) == 31 && __reduce_and_sync(kAll, lane + 64U) == 64);
  assert(__reduce_xor_sync(kAll, lane + 1U) == 32);
}

// Lanes with one mask meet although they come from different branches.
extern "C" __global__ void divergence() {
  const int lane = own_lane();
  if (lane % 2 == 0) {
    assert(__activemask() == 0x55555555);
    assert(__reduce_add_sync(0x55555555, 1) == 16);
    assert(__shfl_xor_sync(kAll, 10, 1) == 20);
  } else {
    assert(__activemask() == 0xaaaaaaaa);
    for (int i = 0; i < 3; ++i) assert(__ballot_sync(0xaaaaaaaa, lane < 8) == 0xaa);
    assert(__shfl_xor_sync(kAll, 20, 1) == 10);
  }
  __shared__ int values[64];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  values[thread] = lane;
  __syncwarp();
  assert(values[thread ^ 31] == 31 - lane);
}

// For a block of 40 threads, whose second warp has 8 lanes.
extern "C" __global__ void partial_warp() {
  const bool whole = threadIdx.x < 32;
  assert(__activemask() == (whole ? kAll : 0xff));
  assert(__ballot_sync(kAll, 1) == (whole ? kAll : 0xff));
  assert(__all_sync(kAll, 1));
  assert(__reduce_add_sync(kAll, 1) == (whole ? 32 : 8));
}

extern "C" __global__ void sums() {
  for (int round = 1; round <= 20; ++round) {
    const float own = sinf(round * own_lane()) * expf(own_lane() % 7);
    float sum = own;
    for (int distance = 16; distance > 0; distance /= 2)
      sum += __shfl_xor_sync(kAll, sum, distance);
    assert(stoker::warp_sum(own) == sum);
  }
}

extern "C" __global__ void tiles() {
  namespace cg = cooperative_groups;
  const cg::thread_block block = cg::this_thread_block();
  const cg::thread_block_tile<8> tile = cg::tiled_partition<8>(block);
  const int rank = tile.thread_rank();
  assert(tile.meta_group_rank() * 8 + rank == block.thread_rank());
  assert(tile.meta_group_size() == block.size() / 8);
  assert(tile.shfl(block.thread_rank(), 2) == block.thread_rank() - rank + 2);
  assert(tile.ballot(rank > 5) == 0xc0 && tile.any(rank == 3) && !tile.all(rank));
  if (tile.meta_group_rank() % 2 == 0) assert(cg::reduce(tile, rank, cg::plus<int>()) == 28);
  assert(cg::reduce(tile, rank * 0.5F, cg::greater<float>()) == 3.5F);
  cg::sync(block);
}
