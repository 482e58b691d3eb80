#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include <stoker/kernel.hpp>

#include "runtime/compile/toolchain/toolchain.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::compile {

// The part of a back end that compiling needs. backends::Backend adds the rest.
class CompilerBackend {
 public:
  virtual ~CompilerBackend() = default;

  // Starts no program. Throws ToolchainError, which says where it looked. `settings` must outlive
  // the result.
  virtual std::unique_ptr<Toolchain> find_toolchain(const Settings& settings) const = 0;
  // The kernels in a binary. Throws CompileError if it is malformed.
  virtual std::vector<KernelInfo> inspect(std::string_view binary) const = 0;
};

// Throws InputError for a target that no back end owns.
using BackendFor = std::function<const CompilerBackend&(std::string_view target)>;

}  // namespace stoker::compile
