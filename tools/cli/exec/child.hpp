#pragma once

#include <functional>
#include <string>
#include <vector>

#include <stoker/runtime.hpp>

// Stands between a command and whoever started it, so that neither sees a difference.

namespace stoker::cli::exec {

struct Ending {
  bool started = true;
  int exit_code = 0;
  int signal = 0;  // The one that killed it, or 0.

  // As a shell reports it.
  int status() const { return signal != 0 ? 128 + signal : exit_code; }
};

// From now on, signals wait until run_child() passes them on. Without this, a container's first
// process would lose a SIGTERM that came early. Call it while there is only one thread.
void hold_signals();

// Runs the command to its end, passes signals on to it, and reaps the orphans that the system gives
// to a container's first process. Calls `now_and_then` every few seconds. A command that cannot be
// started gets a message and a shell's status: 127 if it is not found, else 126.
Ending run_child(const std::vector<std::string>& command, const TextMap& environment,
                 const std::function<void()>& now_and_then);

// Dies of the same signal if it can. Otherwise returns the status to exit with.
int end_alike(const Ending& ending);

}  // namespace stoker::cli::exec
