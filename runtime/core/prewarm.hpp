#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <stoker/runtime.hpp>

#include "runtime/compile/request.hpp"
#include "runtime/core/runtime_state.hpp"

namespace stoker::core {

struct ExpandedPlan {
  std::uint64_t combinations = 0;
  std::vector<compile::Request> requests;  // Distinct, in the plan's order.
};

// `targets` replace the plan's own. Throws InputError before anything is compiled.
ExpandedPlan expand(const Plan& plan, const std::vector<std::string>& targets,
                    RuntimeState& runtime);

PrewarmReport prewarm(const Plan& plan, const PrewarmOptions& options, RuntimeState& runtime);

}  // namespace stoker::core
