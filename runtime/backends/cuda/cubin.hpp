#pragma once

#include <string_view>
#include <vector>

#include <stoker/kernel.hpp>

namespace stoker::backends::cuda {

// The kernels of a cubin, in the order of its symbols. Throws CompileError unless it is a whole
// CUDA ELF file. NVIDIA does not specify the attribute records, so those that cannot be understood
// leave their fields unset.
std::vector<KernelInfo> read_cubin(std::string_view bytes);

// 90 for sm_90 and sm_90a. Throws CompileError unless it is an ELF file.
int architecture_of_cubin(std::string_view bytes);

}  // namespace stoker::backends::cuda
