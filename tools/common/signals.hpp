#pragma once

#include <chrono>

#include <stoker/runtime.hpp>

namespace stoker::cli {

// From now on SIGINT, SIGTERM and SIGHUP end the program, whatever its threads are doing. A thread
// of its own kills the program's children and removes its temporary files first. A child of fork()
// has to call this again.
void end_on_signals();

// While one lives, those signals first cancel the Runtime, and give the program `grace` to stop by
// itself and report what it had finished. Implies end_on_signals().
class CancelOnSignal {
 public:
  explicit CancelOnSignal(Runtime& runtime,
                          std::chrono::milliseconds grace = std::chrono::milliseconds(1500));
  CancelOnSignal(const CancelOnSignal&) = delete;
  CancelOnSignal& operator=(const CancelOnSignal&) = delete;
  ~CancelOnSignal();

  // Whether a signal has come. Thread-safe.
  static bool was_signalled();
};

// The result of `work`, which may start compilers. Throws Cancelled after a signal.
template <typename Work>
auto cancellable(Runtime& runtime, Work&& work) {
  const CancelOnSignal guard(runtime);
  auto result = work();
  if (CancelOnSignal::was_signalled()) throw Cancelled();
  return result;
}

}  // namespace stoker::cli
