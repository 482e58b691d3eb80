#pragma once

#include "runtime/backends/cpu/cuda/grid.hpp"

namespace stoker::backends::cpu {

// Runs blocks of the grid on the calling thread until none is left. A fault goes to Grid::fail().
// The thread keeps its fibers and its shared memory for the next launch.
void run_blocks(Grid& grid) noexcept;

// The same for a launch with clusters. It starts a thread for each block of one cluster.
void run_clusters(Grid& grid) noexcept;

}  // namespace stoker::backends::cpu
