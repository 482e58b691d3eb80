#pragma once

#include <vector>

#include "runtime/backends/cpu/common/flavour.hpp"

namespace stoker::backends::cpu {

// The ways to read a CUDA source, best first. One that tests __CUDA_ARCH__ is preprocessed as
// several GPUs see it, and as the host does. Where a reading drops code that a GPU has and puts
// nothing in its place, that function does not compile. So the first reading that compiles leaves
// nothing out. Throws CompileError if the readings cannot be compared.
std::vector<Reading> cuda_readings(const Preprocessor& preprocessor);

}  // namespace stoker::backends::cpu
