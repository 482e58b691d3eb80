#pragma once

#include <array>
#include <csignal>

#include <stoker/runtime.hpp>

namespace stoker::cli {

// While one lives, SIGINT, SIGTERM and SIGHUP cancel the Runtime: its compilers have process groups
// of their own, and would outlive the program. At other times these signals end the program.
class CancelOnSignal {
 public:
  explicit CancelOnSignal(Runtime& runtime);
  CancelOnSignal(const CancelOnSignal&) = delete;
  CancelOnSignal& operator=(const CancelOnSignal&) = delete;
  ~CancelOnSignal();

  // Whether a signal has come. Thread-safe.
  static bool was_signalled();

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};

  std::array<struct sigaction, kSignals.size()> previous_{};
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
