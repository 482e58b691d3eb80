#pragma once

#include <string>

#include <stoker/runtime.hpp>

#include "tools/cli/console.hpp"
#include "tools/cli/request.hpp"
#include "tools/cli/result.hpp"

namespace stoker::cli {

// The plan that a command line stands for: a file's, a model's or a history's.
Plan plan_of(const Request& request);

Outcome prewarm(Runtime& runtime, const Request& request, const Plan& plan, Console& console);

std::string text(const Prewarmed& prewarmed);

}  // namespace stoker::cli
