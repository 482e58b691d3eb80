#pragma once

#include <stoker/ascend_chips.hpp>

#include "runtime/backends/cpu/cuda/grid.hpp"

namespace stoker::ascend {

// Runs every core of a launch on the calling thread, one at a time and always in the same order, so
// a fault is the same on every run. Faults go to Grid::fail(). Throws InputError for more blocks
// than the kind of kernel allows.
void launch(const Chip& chip, backends::cpu::Grid& grid);

}  // namespace stoker::ascend
