#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/backends/ascend/object.hpp"

// From an entry, such as `scale<half, 128>`, to its kernel in a binary.

namespace stoker::backends::ascend {

// Source that makes the compiler emit the entry's kernel.
std::string instantiation(std::string_view entry);

// Older compilers do not record a kernel's parameters, and their sizes alone do not tell where ACL
// wants them. This source makes such a compiler write their sizes and alignments into
// kSignatureSection.
std::string signature_source(std::string_view entry);
inline constexpr std::string_view kSignatureSection = ".stoker.signature";
// Gives the entry's kernel the parameters in that section, unless it has its own. Throws
// CompileError if the section is cut short.
void apply_signature(std::string_view section, std::vector<KernelMeta>& kernels);

// The entry's kernel. Throws CompileError if there is none, or several could be meant.
const KernelMeta& kernel_of_entry(std::string_view entry, const std::vector<KernelMeta>& kernels);

}  // namespace stoker::backends::ascend
