#pragma once

#include "runtime/backends/backend.hpp"

namespace stoker::backends::cuda {

// nvcc and the CUDA driver, for the targets sm_*.
const Backend& backend();

}  // namespace stoker::backends::cuda
