#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/kernel.hpp>

// Reads a compiled shared object without running any of it. Calls throw CompileError.

namespace stoker::backends::cpu {

// The variable in which the toolchain stores the address of a recipe's entry.
inline constexpr std::string_view kEntrySlot = "stoker_entry";

struct BinaryKernel {
  KernelInfo info;
  std::uint64_t function = 0;    // Addresses in the file.
  std::uint64_t descriptor = 0;  // Of its stoker_host::Descriptor.
};

// Sorted by symbol.
std::vector<BinaryKernel> read_kernels(std::string_view binary);

// The symbol of the kernel that kEntrySlot points to. Empty if it points to something else.
std::string read_entry_symbol(std::string_view binary);

}  // namespace stoker::backends::cpu
