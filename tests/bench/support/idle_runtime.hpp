#pragma once

#include <stoker/runtime.hpp>

#include "base/files.hpp"
#include "tests/bench/support/bench.hpp"

namespace stoker::bench {

// A Runtime that compiles real cubins into `store`, and loads and launches them on a driver that
// does nothing. From then on, that driver is the process's libcuda.so.1.
Runtime idle_runtime(const fs::path& store = kKeptStore);

inline Kernel rmsnorm(Runtime& runtime, int cols, const LookupOptions& options = {}) {
  return runtime.kernel("rmsnorm", {{"dtype", DType::f32}, {"cols", cols}}, options);
}

}  // namespace stoker::bench
