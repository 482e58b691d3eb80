#pragma once

#include <string>
#include <vector>

#include "base/process.hpp"

namespace stoker::test {

inline const std::string kInputs = STOKER_SOURCE_DIR "/tests/runtime/backends/cuda/driver/inputs";

// Runs the nvcc of CUDA_HOME, else of PATH. It finds its own headers in any layout.
ProcessResult run_nvcc(const fs::path& directory, std::vector<std::string> arguments);

struct Cubin {
  std::string bytes;
  std::string log;  // Of ptxas -v.
};

// inputs/kernels.cu, compiled once for each target.
const Cubin& cubin_for(const std::string& target);

}  // namespace stoker::test
