#pragma once

#include <string>
#include <vector>

#include <stoker/runtime.hpp>

#include "tools/cli/console.hpp"
#include "tools/cli/request.hpp"
#include "tools/cli/result.hpp"

namespace stoker::cli {

// `stoker tune`. `runtime` must not have been used yet; see supervisor.hpp.
Outcome tune(Runtime& runtime, const Request& request, Console& console);

std::string text(const Tuned& tuned);
std::string text(const std::vector<Tuning>& tunings);
std::string text(const Forgotten& forgotten);

}  // namespace stoker::cli
