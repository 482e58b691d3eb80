#pragma once

#include <string>
#include <variant>
#include <vector>

#include <stoker/plan.hpp>

#include "runtime/compile/request.hpp"
#include "runtime/jits/saved_call.hpp"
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

// A compiler call that went through a wrapper's action cache.
struct EarlierCall {
  cache::Entry entry;
  jits::SavedCall call;
};

// What a store's entries were compiled for, the newest first.
struct History {
  std::vector<compile::Request> kernels;  // Each once.
  std::vector<EarlierCall> calls;
};

// `with_remote` adds the remote tier to the Runtime's own store. Another store is only read. Throws
// StoreError.
History read_history(const Plan::History& history, KernelCompiler& compiler, bool with_remote);

// A compiler's errors for something that a history asked for, and what to do about them.
std::string with_advice_on_history(std::string_view errors);

// What the caller who once asked for `earlier` would ask for today, or why there is no such kernel.
// With tuning, that may be several.
std::variant<std::vector<PlannedKernel>, std::string> ask_again(const compile::Request& earlier,
                                                                const Destination& destination,
                                                                KernelCompiler& compiler);

}  // namespace stoker::core
