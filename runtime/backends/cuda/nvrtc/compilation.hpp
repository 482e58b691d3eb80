#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "runtime/backends/cuda/nvrtc/library.hpp"
#include "runtime/compile/toolchain/compile_dir.hpp"

namespace stoker::backends::cuda::nvrtc {

struct Input {
  std::string text;
  std::string name;
  std::string entry;  // May be empty.
  std::vector<std::string> options;
  TextMap environment;
};

struct Output {
  Status status = Status::success;
  std::string log;
  std::string symbol;
  std::string ptx;
  std::string cubin;
  std::size_t heap_required = 0;  // Set if the precompiled header did not fit.
  action::Observation seen;
};

// Runs NVRTC once, and so that it touches neither the driver nor the stack limit. Throws
// CompileError if time runs out, and Cancelled when `dir` says so.
Output run_compilation(Library& library, Input input, std::chrono::seconds time_limit,
                       const compile::CompileDir& dir);

}  // namespace stoker::backends::cuda::nvrtc
