#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "runtime/jits/compiler_call.hpp"

// The caches of DeepGEMM and DeepJIT, which keep each kernel in a directory of its own:
//
//   cache/kernel.NAME.HASH/  kernel.cu, kernel.cubin                DeepGEMM before DeepJIT
//   cache/NAME.HASH/         kernel.cu or kernel.asc, meta.json     DeepJIT
//   tmp/UUID/                a compile that is under way, or has failed

namespace stoker::jits {

// The kernels' directories at or below `directory`, in order. Throws InputError if there is none.
std::vector<fs::path> kernels_in(const fs::path& directory);

// The call that compiled the kernel, with its source. `target` serves where the directory does not
// tell. Throws InputError.
CompilerCall read_kernel(const fs::path& kernel, const std::string& target);

}  // namespace stoker::jits
