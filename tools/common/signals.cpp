#include "tools/common/signals.hpp"

#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/files.hpp"
#include "base/text.hpp"

namespace stoker::cli {
namespace {

std::atomic<Runtime*> watched;
std::atomic<std::int64_t> grace_milliseconds;
std::atomic<int> received;
sem_t arrival;  // Posting one is safe in a signal handler.

// `timeout` and impatient people signal twice. Only the first counts.
void on_signal(int number) {
  const int saved = errno;
  if (int none = 0; received.compare_exchange_strong(none, number)) {
    if (Runtime* runtime = watched) runtime->cancel();
    ::sem_post(&arrival);
  }
  errno = saved;
}

// Compilers lead process groups of their own, so they would outlive the program.
void kill_children() {
  std::error_code error;
  for (fs::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    const auto pid =
        static_cast<pid_t>(parse_integer(entry->path().filename().native()).value_or(0));
    siginfo_t ignored{};
    // Waiting succeeds only for a child of this process.
    if (pid == 0 || ::waitid(P_PID, pid, &ignored, WEXITED | WNOHANG | WNOWAIT) != 0) continue;
    ::kill(-pid, SIGKILL);
    ::kill(pid, SIGKILL);
    ::waitid(P_PID, pid, &ignored, WEXITED | WNOWAIT);
  }
}

[[noreturn]] void await_signal() {
  while (::sem_wait(&arrival) != 0) {
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(grace_milliseconds));
  ::alarm(5);  // Ends the program even if a hung file system blocks the clean-up.
  kill_children();
  remove_temp_paths();
  std::signal(received, SIG_DFL);
  std::raise(received);
  std::_Exit(128 + received);  // A container's first process is immune to that signal.
}

}  // namespace

void end_on_signals() {
  static std::atomic<pid_t> started_in;
  if (started_in.exchange(::getpid()) == ::getpid()) return;
  ::sem_init(&arrival, 0, received != 0 ? 1 : 0);

  sigset_t signals;
  sigemptyset(&signals);
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction previous{};
    ::sigaction(number, nullptr, &previous);
    if (number == SIGHUP && previous.sa_handler == SIG_IGN) continue;  // Under nohup.
    ::sigaction(number, &action, nullptr);
    sigaddset(&signals, number);
  }
  ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  std::thread(await_signal).detach();
}

CancelOnSignal::CancelOnSignal(Runtime& runtime, std::chrono::milliseconds grace) {
  grace_milliseconds = grace.count();
  watched = &runtime;
  end_on_signals();
  if (was_signalled()) runtime.cancel();
}

CancelOnSignal::~CancelOnSignal() {
  watched = nullptr;
  if (!was_signalled()) grace_milliseconds = 0;
}

bool CancelOnSignal::was_signalled() { return received != 0; }

}  // namespace stoker::cli
