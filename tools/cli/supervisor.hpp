#pragma once

#include <cstddef>
#include <cstdint>

#include <stoker/runtime.hpp>

#include "tools/cli/console.hpp"

namespace stoker::cli {

// A candidate for tuning may crash the process, hang it, or leave its device unusable. So the rest
// of the command runs in a child, which is replaced when that happens; the tuner then resumes.
class Supervisor {
 public:
  // Returns only in the child. The parent ends with the child's exit status, or throws if the child
  // died while no candidate was running. `runtime` must not have been used yet.
  // A candidate that runs for `timeout` seconds counts as hung; 0 picks a limit.
  Supervisor(Runtime& runtime, Console& console, std::int64_t timeout);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  void note(const TuneProgress& progress);
  // Whether no earlier child has begun this shape.
  bool begin_shape(std::size_t index);
  [[noreturn]] static void start_over();

  struct Shared;

 private:
  Shared* shared_;
};

}  // namespace stoker::cli
