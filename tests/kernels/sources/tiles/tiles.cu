#include <stoker/tma.cuh>

using namespace stoker;

// seen[block][0] is the tile before the wait. The store into seen[block][1] starts before the wait
// too, but a store reads its source late, so it has the tile after it.
extern "C" __global__ void tiles(const __grid_constant__ TensorMap x, char* seen, int width,
                                 int row, int column, int offset, int missing_bytes) {
  extern __shared__ __align__(1024) char shared[];
  __shared__ Mbarrier full;
  const int bytes = 64 * width;
  seen += 2 * bytes * cluster_rank();
  memset(shared, 7, bytes);
  full.init(1);
  full.arrive_expecting(bytes - missing_bytes);
  sync_cluster();
  if (cluster_rank() == 0) load_tile<2>(shared + offset, x, {row, column}, full);
  sync_cluster();
  memcpy(seen, shared, bytes);
  store_bulk(seen + bytes, shared, bytes);
  full.wait(0);
  wait_for_stores();
}
