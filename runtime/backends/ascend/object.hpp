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
  enum class Kind : std::uint8_t { unstated, vector, cube, mix };

  std::string name;  // As ACL takes it, so without a mix kernel's _mix_aic or _mix_aiv.
  Kind kind = Kind::unstated;
  // Of a mix kernel: the cores of each kind in one block.
  std::uint16_t cube_ratio = 0;
  std::uint16_t vector_ratio = 0;
  bool syncs_cores = false;
  bool uses_simt = false;
  std::uint32_t static_ub_bytes = 0;
  std::uint32_t stack_bytes = 0;
  std::optional<std::vector<Parameter>> parameters;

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

struct Object {
  std::vector<KernelMeta> kernels;
  std::vector<Feature> features;

  bool has(Feature feature) const;
};

// Throws CompileError unless `bytes` is a linked AI Core binary.
Object read_object(std::string_view bytes);

}  // namespace stoker::backends::ascend
