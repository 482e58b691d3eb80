#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include <stoker/kernel.hpp>

#include "runtime/backends/driver.hpp"
#include "runtime/launch/parameter_types.hpp"
#include "templates/manifest/template.hpp"

namespace stoker::core {

// A template as one device sees it.
struct BoundTemplate {
  templates::Template definition;
  templates::Section section;
  templates::Scope facts;
  std::uint64_t id;  // No other has it, also after a refresh.
  std::uint64_t generation;

  // `scope`, which is `facts` or a kernel's params, with all that a lookup or a call adds to it.
  templates::Scope specialized(templates::Scope scope, Values values,
                               std::optional<List<Argument>> arguments = std::nullopt) const {
    definition.bind(scope, values);
    if (arguments) definition.infer(scope, *arguments);
    definition.specialize(scope);
    return scope;
  }
};

inline bool is_empty(const Dim3& grid) { return grid.x == 0 || grid.y == 0 || grid.z == 0; }

// What a Kernel points at.
struct LoadedKernel {
  const backends::Function* function;
  KernelInfo info;
  std::string name;
  std::string key;
  bool was_compiled;
  const BoundTemplate* origin;  // Null for a kernel from text.
  templates::Scope params;
  bool is_fallback = false;  // The function is the fallback kernel's, and the params the request's.
  detail::NumberMasks numbers = number_masks(info);

  void launch(const LaunchConfig& config, const void* const* pointers,
              std::span<const std::uint32_t> sizes, std::span<const Argument> call = {}) const;
  // Launches each pass of a template's call. `scope` has been through Template::specialize().
  // Returns the launch if there was just one, whose arguments are then in `packed`.
  std::optional<LaunchConfig> call(templates::Scope& scope, std::span<const Argument> arguments,
                                   const CallOptions& options,
                                   templates::PackedArguments& packed) const;
};

}  // namespace stoker::core
