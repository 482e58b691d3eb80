#pragma once

// `stoker check` and `stoker new`. What needs Clang is done by the program stoker-check.

#include <stoker/runtime.hpp>

#include "tools/cli/console.hpp"
#include "tools/cli/result.hpp"

namespace stoker::cli {

Outcome check_kernels(Runtime& runtime, const Request& request, Console& console);
Composed draft_template(Runtime& runtime, const Request& request);

}  // namespace stoker::cli
