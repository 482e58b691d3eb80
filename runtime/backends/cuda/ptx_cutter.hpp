#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/backends/cuda/dynamic_shared.hpp"
#include "runtime/compile/toolchain/toolchain.hpp"

// From the PTX of a batch to one PTX file a kernel, such that ptxas makes of each the machine code
// that `nvcc -cubin` makes of that kernel alone.

namespace stoker::backends::cuda {

// Source that instantiates an entry, and makes the PTX say which symbol it has.
std::string slot_for(std::size_t index, const std::string& entry);

// Source that instantiates an entry and leaves no trace in the PTX, for one that needs_solo even
// alone.
std::string host_address_of(const std::string& entry);

// The entries whose slots a compiler's messages point at.
std::vector<std::size_t> slots_named_in(std::string_view messages, std::size_t count);

// One part for each entry. Throws BatchError for an entry that is no kernel.
std::vector<compile::Translation::Part> cut(std::string ptx, std::span<const std::string> entries,
                                            const DynamicSharedArrays& arrays);

}  // namespace stoker::backends::cuda
