#pragma once

#include "tools/cli/console.hpp"
#include "tools/cli/request.hpp"

namespace stoker::cli::exec {

// `stoker exec`. Returns the command's exit status, or ends this process with the signal that ended
// the command. Throws only before the command has started.
int run(const Request& request, Console& console);

}  // namespace stoker::cli::exec
