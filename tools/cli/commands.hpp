#pragma once

#include "tools/cli/console.hpp"
#include "tools/cli/request.hpp"
#include "tools/cli/result.hpp"

namespace stoker::cli {

// Does what the request asks. A command that fails with something to show says so in its outcome;
// the others throw.
Outcome execute(const Request& request, Console& console);

}  // namespace stoker::cli
