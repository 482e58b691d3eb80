#pragma once

#include "tools/cli/console.hpp"
#include "tools/cli/request.hpp"

namespace stoker::cli::exec {

// `stoker prewarm --gpu`: runs the command on the virtual GPU, until the store has all that it
// asked for. Returns the exit status, or ends this process with the signal that interrupted it.
int prewarm_on_virtual_gpu(const Request& request, Console& console);

}  // namespace stoker::cli::exec
