#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include <stoker/runtime.hpp>

#include "runtime/compile/request.hpp"
#include "runtime/core/runtime_state.hpp"

namespace stoker::core {

struct ExpandedPlan {
  // Returns the request's place, which it shares with any equal one.
  std::size_t add(compile::Request request);

  std::uint64_t combinations = 0;
  std::vector<compile::Request> requests;  // Distinct, in the plan's order.
  std::unordered_map<cache::Digest, std::size_t> places;
};

// `targets` replace the plan's own. Throws InputError before anything is compiled.
ExpandedPlan expand(const Plan& plan, const std::vector<std::string>& targets,
                    RuntimeState& runtime);

PrewarmReport prewarm(const Plan& plan, const PrewarmOptions& options, RuntimeState& runtime);
PrewarmReport preload(const Plan& plan, const PreloadOptions& options, RuntimeState& runtime);

}  // namespace stoker::core
