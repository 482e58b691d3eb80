#pragma once

#include <string>
#include <vector>

#include <stoker/source.hpp>

#include "base/files.hpp"

// The command lines with which engines call their compilers, read as requests. Each reader throws
// an InputError with the reason if a command asks for more than one kernel's binary, or for
// something that Stoker would do otherwise than the compiler.

namespace stoker::jits {

using Words = std::vector<std::string>;

struct CompilerCall {
  Source source;  // Without its text, until read_input().
  std::string target;
  fs::path input;
  fs::path output;
};

// `kernel.cu -cubin -arch=sm_90a ...`
CompilerCall read_nvcc_call(const Words& arguments);

// `--npu-arch=dav-3510 --cce-aicore-only ... kernel.asc -o kernel.rel.o`, for the bisheng of the
// toolkit in `root`.
CompilerCall read_bisheng_call(const Words& arguments, const fs::path& root);

// `-m aicorelinux -Ttext 0 ... kernel.rel.o -o kernel.o`. Of the source, it has only `link_flags`.
CompilerCall read_link_call(const Words& arguments);

// Reads the source's text. Its directory becomes an include directory only if the text needs that,
// since an engine picks a new one for each kernel and only kernels with the same directories are
// batched. `searched_anyway` are the directories that the compiler searches without being told.
void read_input(CompilerCall& call, const Words& searched_anyway = {});

}  // namespace stoker::jits
