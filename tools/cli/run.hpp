#pragma once

#include <stoker/runtime.hpp>

#include "tools/cli/request.hpp"
#include "tools/cli/result.hpp"

namespace stoker::cli {

// `stoker run`: makes the tensors, launches the kernel once, and saves and summarizes its outputs.
// If it throws, no file has changed.
Ran run_kernel(Runtime& runtime, const Request& request);

}  // namespace stoker::cli
