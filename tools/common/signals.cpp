#include "tools/common/signals.hpp"

#include <atomic>
#include <cerrno>

namespace stoker::cli {
namespace {

std::atomic<Runtime*> watched;
std::atomic<bool> signalled;

void on_signal(int) {
  const int saved = errno;
  signalled = true;
  if (Runtime* runtime = watched) runtime->cancel();
  errno = saved;
}

}  // namespace

CancelOnSignal::CancelOnSignal(Runtime& runtime) {
  watched = &runtime;
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    ::sigaction(kSignals[i], nullptr, &previous_[i]);
    const bool under_nohup = kSignals[i] == SIGHUP && previous_[i].sa_handler == SIG_IGN;
    if (!under_nohup) ::sigaction(kSignals[i], &action, nullptr);
  }
}

CancelOnSignal::~CancelOnSignal() {
  // `timeout` and impatient people signal twice. The second must not cut the clean-up short.
  for (std::size_t i = 0; i < kSignals.size() && !signalled; ++i) {
    ::sigaction(kSignals[i], &previous_[i], nullptr);
  }
  watched = nullptr;
}

bool CancelOnSignal::was_signalled() { return signalled; }

}  // namespace stoker::cli
