#pragma once

#include <memory>

#include "runtime/backends/cuda/gpu.hpp"
#include "runtime/backends/driver.hpp"

namespace stoker::backends::cuda {

// Brings one kernel of a library onto the thread's current device, which is `gpu`, and sets its
// attributes there. `gpu` outlives the result. Throws DriverError.
std::unique_ptr<Function> load_function(const Gpu& gpu, Handle library, const KernelInfo& kernel);

}  // namespace stoker::backends::cuda
