#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <stoker/kernel.hpp>

#include "runtime/backends/driver.hpp"
#include "runtime/launch/parameter_types.hpp"
#include "templates/manifest/template.hpp"

namespace stoker::core {

class Workspaces;

// A template as one device sees it.
struct BoundTemplate {
  templates::Template definition;
  templates::Section section;
  templates::Scope facts;
  std::uint64_t id;  // No other in the process has it, also after a refresh.
  std::uint64_t generation;
  Workspaces* workspaces;  // The device's.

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

// What a Kernel points at. The whole call of a template with steps is a copy of its first step's
// kernel, with `steps`.
struct LoadedKernel {
  const backends::Function* function;
  KernelInfo info;
  std::string name;
  std::string key;
  bool was_compiled;
  const BoundTemplate* origin;  // Null for a kernel from text.
  templates::Scope params;
  bool is_fallback = false;  // The function is the fallback kernel's, and the params the request's.
  std::vector<ParameterType> types;  // Empty if they are not known.
  // Its hash is 0 for a kernel that launch() has to look at more closely.
  detail::ParameterList parameters;
  std::vector<const LoadedKernel*> steps;  // In order, with null for one that is not compiled.

  // Throws InputError unless the kernel takes parameters of these sizes.
  void check_sizes(std::span<const std::uint32_t> sizes) const;
  // A template's call with this specialization.
  void call(List<Argument> arguments, const CallOptions& options) const;
  // The scope of that call, with its defaults.
  templates::Scope scope_of(List<Argument> arguments, Values values) const;
};

}  // namespace stoker::core
