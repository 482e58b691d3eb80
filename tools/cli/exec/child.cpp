#include "tools/cli/exec/child.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include "base/process.hpp"
#include "base/text.hpp"

namespace stoker::cli::exec {
namespace {

// What this process was started with, which the command is given in turn.
sigset_t inherited_mask;
struct sigaction inherited_child_action;

// All but those of job control, so that Ctrl-Z stops this process together with the command.
sigset_t held_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int number : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&signals, number);
  return signals;
}

// A terminal signals the whole process group, so the command has already had those, and a second
// Ctrl-C would cut its clean-up short. Only a hang-up goes to the session's leader alone.
bool needs_passing_on(const siginfo_t& info) {
  if (info.si_code == SI_KERNEL) return info.si_signo == SIGHUP && ::getsid(0) == ::getpid();
  return info.si_pid != ::getpid();
}

[[noreturn]] void become(std::vector<char*>& command, std::vector<char*>& environment, pid_t parent,
                         int failure_pipe) {
  // SIGKILL cannot be passed on, so the system is asked to.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(1);
  ::sigaction(SIGCHLD, &inherited_child_action, nullptr);
  ::sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
  environ = environment.data();  // The command is searched for in the new PATH.
  ::execvp(command.front(), command.data());
  const int cause = errno;
  [[maybe_unused]] const auto written = ::write(failure_pipe, &cause, sizeof cause);
  ::_exit(cause == ENOENT ? 127 : 126);
}

Ending wait_for(pid_t child, const std::function<void()>& now_and_then) {
  const sigset_t signals = held_signals();
  const timespec interval = {.tv_sec = 5, .tv_nsec = 0};
  for (;;) {
    int status = 0;
    for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended != child) continue;
      return WIFSIGNALED(status) ? Ending{.signal = WTERMSIG(status)}
                                 : Ending{.exit_code = WEXITSTATUS(status)};
    }
    siginfo_t info{};
    const int number = ::sigtimedwait(&signals, &info, &interval);
    if (number < 0) {
      now_and_then();
    } else if (number != SIGCHLD && needs_passing_on(info)) {
      ::kill(child, number);
    }
  }
}

}  // namespace

void hold_signals() {
  const sigset_t signals = held_signals();
  ::sigprocmask(SIG_BLOCK, &signals, &inherited_mask);
  // While SIGCHLD is ignored, the system throws exit statuses away.
  struct sigaction action{};
  action.sa_handler = SIG_DFL;
  ::sigaction(SIGCHLD, &action, &inherited_child_action);
}

Ending run_child(const std::vector<std::string>& command, const TextMap& environment,
                 const std::function<void()>& now_and_then) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : environment)
    variables.push_back(fmt::format("{}={}", name, value));
  std::vector<char*> words = pointers_to(command);
  std::vector<char*> assignments = pointers_to(variables);

  std::array<int, 2> ends{};
  const pid_t parent = ::getpid();
  const pid_t child = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (child < 0) throw Error(fmt::format("cannot run {}: {}", command.front(), error_text(errno)));
  if (child == 0) become(words, assignments, parent, ends[1]);

  ::close(ends[1]);
  const Descriptor failure_pipe(ends[0]);
  int cause = 0;
  const bool started = ::read(failure_pipe.get(), &cause, sizeof cause) <= 0;
  if (!started)
    fmt::print(stderr, "stoker: error: cannot run {}: {}\n", command.front(), error_text(cause));
  Ending ending = wait_for(child, now_and_then);
  ending.started = started;
  return ending;
}

int end_alike(const Ending& ending) {
  if (ending.signal != 0) {
    ::prctl(PR_SET_DUMPABLE, 0);  // A core file of this process would replace the command's.
    std::signal(ending.signal, SIG_DFL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, ending.signal);
    ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
    ::kill(::getpid(), ending.signal);  // A container's first process survives this.
  }
  return ending.status();
}

}  // namespace stoker::cli::exec
