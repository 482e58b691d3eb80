#pragma once

#include <string>
#include <variant>
#include <vector>

#include <stoker/plan.hpp>

#include "runtime/compile/request.hpp"
#include "runtime/launch/runtime_state.hpp"

namespace stoker::core {

// One kernel of a plan.
struct PlannedKernel {
  compile::Request request;
  std::string template_name;  // As find_template() takes it. Empty for source that came as text.
  templates::Scope scope;
  // A history's request may name older directories or hooks than a live call of the template would.
  bool is_amended = false;
};

// What a store's entries were compiled for, each once. Another store is only read. Throws
// StoreError.
std::vector<compile::Request> read_history(const Plan::History& history, KernelCompiler& compiler);

// What the caller who once asked for `earlier` would ask for today, or why there is no such kernel.
// With tuning, that may be several.
std::variant<std::vector<PlannedKernel>, std::string> ask_again(const compile::Request& earlier,
                                                                const Destination& destination,
                                                                KernelCompiler& compiler);

}  // namespace stoker::core
