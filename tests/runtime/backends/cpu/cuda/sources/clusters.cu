#include <cooperative_groups.h>

#include <stoker/barrier.cuh>

namespace cg = cooperative_groups;
using namespace stoker;

extern __shared__ __align__(16) int dynamic[];

// Each block writes its number into the next block's static memory, and reads that block's dynamic
// memory.
extern "C" __global__ void neighbours(int (*out)[3]) {
  __shared__ int inbox;
  const cg::cluster_group cluster = cg::this_cluster();
  const int own = blockIdx.y * gridDim.x + blockIdx.x;
  const int next = (cluster.block_rank() + 1) % cluster.num_blocks();
  dynamic[threadIdx.x] = own;
  cluster.sync();
  if (threadIdx.x == 0) *cluster.map_shared_rank(&inbox, next) = own;
  const int read = cluster.map_shared_rank(dynamic, next)[blockDim.x - 1];
  cluster.sync();
  out[own][0] = cluster.block_rank(), out[own][1] = inbox, out[own][2] = read;
}

// Two blocks take turns through each other's mbarrier, and append their ranks to `log`.
extern "C" __global__ void __cluster_dims__(2) take_turns(int* log) {
  __shared__ Mbarrier turn;
  const int rank = cluster_rank();
  turn.init(1);
  sync_cluster();
  for (int round = 0; round < 3; ++round) {
    turn.wait(rank == 1 ? (round + 1) % 2 : round % 2);
    log[++log[0]] = rank;
    turn.arrive_in_block(1 - rank);
  }
  sync_cluster();
}

// The first two warps exchange values without the third.
extern "C" __global__ void two_of_three_warps(int* out) {
  if (threadIdx.x >= 64) return;
  dynamic[threadIdx.x] = threadIdx.x;
  sync_threads<1, 64>();
  out[threadIdx.x] = dynamic[63 - threadIdx.x];
}

extern "C" __global__ void mistake(int which, int* global) {
  Mbarrier& barrier = *reinterpret_cast<Mbarrier*>(dynamic);
  const int other = 1 - cluster_rank();
  if (which == 0) barrier.arrive();
  barrier.init(1);
  if (which == 1) barrier.arrive_in_block(other);
  sync_cluster();
  if (which == 2 && other == 1) sync_cluster();
  if (which == 3) barrier.arrive_in_block(other);
  if (which == 4) barrier.arrive_in_block(2);
  if (which == 5) *in_block(global, other) = 0;
  if (which == 6) barrier.wait(0);
  if (which == 7) barrier.arrive_expecting(16), barrier.arrive();
  if (which == 8) barrier.arrive_expecting(16), barrier.wait(0);
}
