#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/kernel.hpp>

namespace stoker::backends::ascend {

struct Parameter {
  std::uint32_t size = 0;
  std::uint32_t alignment = 0;
  std::optional<std::uint32_t> offset;  // Only if the compiler recorded it.
};

// What an Ascend binary says about one kernel.
struct KernelMeta {
  enum class Kind : std::uint8_t { unstated, vector, cube, mix, aicpu };

  std::string name;  // As ACL takes it, so without a mix kernel's _mix_aic or _mix_aiv.
  Kind kind = Kind::unstated;
  // Of a mix kernel: the cores of each kind in one block.
  std::uint16_t cube_ratio = 0;
  std::uint16_t vector_ratio = 0;
  bool syncs_cores = false;
  bool uses_simt = false;  // Some of its code runs as threads.
  std::uint32_t static_ub_bytes = 0;
  std::uint32_t stack_bytes = 0;
  std::optional<std::vector<Parameter>> parameters;  // Without the hidden sync address.
  // Of all its arguments, hidden ones included, rounded up to 8.
  std::optional<std::uint32_t> argument_bytes;

  KernelInfo info() const;
};

// What a binary needs from the runtime.
enum class Feature : std::uint32_t {
  printf = 1,
  hardware_sync = 2,  // The loader writes the sync address into the binary.
  l2_hint = 3,
  simt_printf = 4,
  assertion = 5,
};

// Nothing that bisheng writes tells a pure SIMT kernel from a vector kernel that calls SIMT
// functions, and ACL launches them differently. So the toolchain has the linker define this symbol.
inline constexpr std::string_view kPureSimtSymbol = "__stoker_pure_simt";
// After an AICPU kernel's name, the function that unpacks its arguments and calls it.
inline constexpr std::string_view kAicpuSuffix = "_interface";

struct Object {
  std::vector<KernelMeta> kernels;
  std::vector<Feature> features;
  int arch = 0;  // 3510, say. 0 if the header's flags are new to Stoker, and for AICPU.
  bool is_aicpu = false;
  bool is_pure_simt = false;
  // Only the header's flags say that some kernel is a vector kernel, and ACL does not read them.
  bool needs_vector_option = false;

  bool has(Feature feature) const;
  // On the 910B and 910C, cores signal each other through an address that ACL hands out. A binary
  // either lets the loader fill it in, or takes it as a hidden first argument.
  bool takes_sync_address(const KernelMeta& kernel, int chip) const;
};

// Throws CompileError unless `bytes` is a linked AI Core binary or an AICPU library.
Object read_object(std::string_view bytes);

}  // namespace stoker::backends::ascend
