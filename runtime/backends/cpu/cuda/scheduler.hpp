#pragma once

#include "runtime/backends/cpu/cuda/grid.hpp"

namespace stoker::backends::cpu {

// Runs blocks of the grid on the calling thread until none is left. A fault goes to Grid::fail().
// The thread keeps its fibers and its shared memory for the next launch.
void run_blocks(Grid& grid) noexcept;

}  // namespace stoker::backends::cpu
