#include "runtime/backends/cpu/common/binary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include <host/abi.h>
#include "base/elf.hpp"
#include "base/text.hpp"

namespace stoker::backends::cpu {
namespace {

using Symbols = std::vector<elf::Symbol>;

// A function's local static is named _ZZ<function>E<variable>. For a C++ function the middle is its
// own symbol without the _Z, and for a C function its length and its name.
constexpr std::string_view kLocalStatic = "_ZZ";
constexpr std::string_view kGuard = "_ZGVZ";
constexpr std::string_view kDescriptor = "E13stoker_kernel";

const elf::Symbol* find_symbol(const Symbols& symbols, std::string_view name) {
  const auto found = std::ranges::find_if(symbols, [&](const elf::Symbol& symbol) {
    return symbol.name == name && symbol.is_defined();
  });
  return found == symbols.end() ? nullptr : &*found;
}

const elf::Symbol* find_function(const Symbols& symbols, std::string_view encoding) {
  if (const auto* mangled = find_symbol(symbols, fmt::format("_Z{}", encoding))) return mangled;
  while (!encoding.empty() && is_digit(encoding.front())) encoding.remove_prefix(1);
  return find_symbol(symbols, encoding);
}

// The size of the __shared__ variables in the kernel's own body. A variable with an initialization
// guard is a reference to dynamic shared memory, and does not count.
std::uint32_t static_shared_bytes(const Symbols& symbols, std::string_view encoding) {
  const std::string prefix = fmt::format("{}{}E", kLocalStatic, encoding);
  std::uint32_t bytes = 0;
  for (const elf::Symbol& symbol : symbols) {
    if (symbol.type != STT_TLS || !symbol.name.starts_with(prefix)) continue;
    const std::string guard = fmt::format("{}{}", kGuard, symbol.name.substr(kLocalStatic.size()));
    if (symbol.size != sizeof(void*) || find_symbol(symbols, guard) == nullptr)
      bytes += symbol.size;
  }
  return bytes;
}

KernelInfo read_descriptor(const elf::File& file, const elf::Symbol& symbol) {
  if (symbol.section >= file.sections().size()) {
    throw CompileError("a kernel's descriptor is in no section of its binary");
  }
  const elf::Section& section = file.sections()[symbol.section];
  elf::Cursor cursor(section.bytes);
  cursor.take(symbol.value - section.address);
  const auto descriptor = cursor.read<stoker_host::Descriptor>();
  if (descriptor.abi_version != stoker_host::kAbiVersion) {
    throw CompileError(fmt::format("the binary was built for version {} of the host driver, not {}",
                                   descriptor.abi_version, stoker_host::kAbiVersion));
  }
  KernelInfo info{.parameter_sizes = std::vector<std::uint32_t>(),
                  .max_threads = descriptor.traits.max_threads};
  for (unsigned i = 0; i < descriptor.parameter_count; ++i) {
    info.parameter_sizes->push_back(cursor.read<unsigned>());
  }
  if (const auto& [x, y, z] = descriptor.traits.cluster; x != 0) info.cluster = Dim3{x, y, z};
  return info;
}

// A pointer in a shared object is a relocation, whose addend is the address in the file.
std::optional<std::uint64_t> pointer_at(const elf::File& file, std::uint64_t address) {
  for (const elf::Section& section : file.sections()) {
    if (section.type != SHT_RELA) continue;
    for (elf::Cursor cursor(section.bytes); !cursor.empty();) {
      const auto relocation = cursor.read<Elf64_Rela>();
      if (relocation.r_offset != address) continue;
      const std::size_t exported = ELF64_R_SYM(relocation.r_info);
      const Symbols symbols = file.symbols(SHT_DYNSYM);
      return relocation.r_addend + (exported < symbols.size() ? symbols[exported].value : 0);
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<BinaryKernel> read_kernels(std::string_view binary) {
  const elf::File file(binary);
  const Symbols symbols = file.symbols();
  std::vector<BinaryKernel> kernels;
  for (const elf::Symbol& symbol : symbols) {
    if (!symbol.name.starts_with(kLocalStatic) || !symbol.name.ends_with(kDescriptor)) continue;
    std::string_view encoding = symbol.name.substr(kLocalStatic.size());
    encoding.remove_suffix(kDescriptor.size());
    const elf::Symbol* function = find_function(symbols, encoding);
    if (function == nullptr) {
      throw CompileError(fmt::format("the binary lacks the kernel that {} describes", symbol.name));
    }
    KernelInfo info = read_descriptor(file, symbol);
    info.symbol = function->name;
    info.static_shared_bytes = static_shared_bytes(symbols, encoding);
    kernels.push_back({std::move(info), function->value, symbol.value});
  }
  std::ranges::sort(kernels, {}, [](const BinaryKernel& kernel) { return kernel.info.symbol; });
  return kernels;
}

std::string read_entry_symbol(std::string_view binary) {
  const elf::File file(binary);
  const Symbols symbols = file.symbols();
  const elf::Symbol* slot = find_symbol(symbols, kEntrySlot);
  if (slot == nullptr) return {};
  const auto function = pointer_at(file, slot->value);
  for (const BinaryKernel& kernel : read_kernels(binary)) {
    if (kernel.function == function) return kernel.info.symbol;
  }
  return {};
}

}  // namespace stoker::backends::cpu
