#pragma once

#include <stoker/runtime.hpp>

#include "runtime/launch/runtime_state.hpp"

namespace stoker::core {

PrewarmReport prewarm(const Plan& plan, const PrewarmOptions& options, RuntimeState& runtime);
PrewarmReport preload(const Plan& plan, const PreloadOptions& options, RuntimeState& runtime);

}  // namespace stoker::core
