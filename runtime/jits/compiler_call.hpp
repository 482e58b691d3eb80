#pragma once

#include <string>
#include <vector>

#include <stoker/source.hpp>

#include "base/files.hpp"
#include "runtime/jits/compile_command.hpp"

// The command lines with which engines call their compilers, read as requests for one kernel. Each
// reader throws PassOn if a command asks for more than one kernel's binary, or for
// something that Stoker would do otherwise than the compiler.

namespace stoker::jits {

struct CompilerCall {
  Source source;  // Without its text, until read_input().
  std::string target;
  fs::path input;
  fs::path output;
  // The source may include a file beside it, which its text alone cannot find.
  bool needs_its_directory = false;
};

// `kernel.cu -cubin -arch=sm_90a ...`
CompilerCall read_nvcc_call(const Words& arguments);

// `--npu-arch=dav-3510 --cce-aicore-only ... kernel.asc -o kernel.rel.o`, or DeepJIT's call for
// AICPU, for the bisheng of the toolkit in `root`.
CompilerCall read_bisheng_call(const Words& arguments, const fs::path& root);

// `-m aicorelinux -Ttext 0 ... kernel.rel.o -o kernel.o`, or DeepJIT's link for AICPU. Of the
// source, it has only `link_flags`, and in `flags` the one that selects AICPU.
CompilerCall read_link_call(const Words& arguments);

// Reads the source's text, and sets `needs_its_directory`.
void read_input(CompilerCall& call);

// Whether the source only instantiates one kernel of a library, as DeepGEMM's do. Templates and
// plans can ask for the same kernel, and a history compiles many of them in one batch.
bool names_one_kernel(const CompilerCall& call);

}  // namespace stoker::jits
