#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include <stoker/runtime.hpp>

#include "base/digest.hpp"
#include "base/process.hpp"

namespace stoker::action::standby {

// One run of a front end, as nvcc or gcc has started it.
struct Call {
  // Of a process that is waiting for the broker. Throws InputError if it is gone.
  static Call of_process(pid_t process);

  std::string name() const;
  bool is_preprocessor() const { return name() == "cc1plus"; }
  // The word after an option. Empty if there is none.
  std::string value_of(std::string_view option) const;
  // The same command, as a process that nobody observes.
  Process as_process(std::chrono::seconds time_limit) const;

  pid_t process = 0;
  std::vector<std::string> command;  // The program's real path comes first.
  std::string directory;
  TextMap environment;
};

// The environment that a process was started with. Throws InputError.
TextMap environment_of_process(pid_t process);

// Covers what a fork keeps of the process that started its standby: the user, limits, cgroup and
// namespaces. Throws InputError.
Digest surroundings_of(pid_t process);

}  // namespace stoker::action::standby
