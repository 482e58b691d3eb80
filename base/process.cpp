#include "base/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>
#include <thread>

#include <stoker/error.hpp>

#include "base/fork.hpp"
#include "base/text.hpp"

namespace stoker {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kOutputLimit = 4 << 20;

// A host that ignores SIGCHLD, or reaps in a handler, leaves no exit status to wait for.
bool host_may_take_status() {
  struct sigaction action{};
  return ::sigaction(SIGCHLD, nullptr, &action) == 0 &&
         (action.sa_handler != SIG_DFL || (action.sa_flags & SA_NOCLDWAIT) != 0);
}

class Child {
 public:
  explicit Child(Process process) : status_file_(process.directory / ".status") {
    std::error_code ignored;
    fs::remove(status_file_, ignored);
    if (host_may_take_status()) {
      // The script is fixed, and the command is only its argument vector.
      process.command.insert(
          process.command.begin(),
          {"/bin/sh", "-c", R"("$@"; s=$?; echo $s > "$0"; exit $s)", status_file_});
    }
    const ForkGuard guard;  // A fork by the host would keep the pipe's writing end open.
    std::array<int, 2> ends{};
    const int error = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? spawn(process, ends) : errno;
    if (error != 0) {
      throw ToolchainError(
          fmt::format("cannot start {}: {}", process.command[0], error_text(error)));
    }
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // Until it is reaped the leader keeps its group's number, so the signal cannot hit a stranger.
  ~Child() {
    if (lost_) return;
    ::kill(-pid_, SIGKILL);
    while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  // Appends what arrives within `wait`. Returns whether anything did.
  bool read_some(std::string& output, std::chrono::milliseconds wait) {
    if (!pipe_) {
      if (wait > 0ms)
        std::this_thread::sleep_for(pause_ = std::min<std::chrono::microseconds>(2 * pause_, wait));
      return false;
    }
    pollfd request{.fd = pipe_.get(), .events = POLLIN};
    if (::poll(&request, 1, static_cast<int>(wait.count())) <= 0) return false;
    std::array<char, 16384> buffer{};
    const ssize_t count = ::read(pipe_.get(), buffer.data(), buffer.size());
    if (count == 0) pipe_ = Descriptor();
    if (count > 0 && output.size() < kOutputLimit) output.append(buffer.data(), count);
    return count > 0;
  }

  // Nothing while it runs. Then how it failed, or an empty text.
  std::optional<std::string> ending() {
    siginfo_t info{};
    if (::waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
      lost_ = errno == ECHILD;
      return lost_ ? std::optional(noted_ending()) : std::nullopt;
    }
    if (info.si_pid == 0) return std::nullopt;
    if (info.si_code != CLD_EXITED) {
      return fmt::format("was ended by signal {}{}", info.si_status,
                         info.si_status == SIGKILL ? ", perhaps for lack of memory" : "");
    }
    return info.si_status == 0 ? "" : fmt::format("exited with status {}", info.si_status);
  }

 private:
  std::string noted_ending() const {
    std::error_code ignored;
    if (!fs::exists(status_file_, ignored))
      return "ended, but another part of this process took its exit status";
    const std::string status(trim(read_file(status_file_)));
    return status == "0" ? "" : "exited with status " + status;
  }

  int spawn(const Process& process, const std::array<int, 2>& ends) {
    pipe_ = Descriptor(ends[0]);
    const Descriptor writing_end(ends[1]);

    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    ::posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    ::posix_spawn_file_actions_addchdir_np(&actions, process.directory.c_str());
#if __GLIBC_PREREQ(2, 34)
    // A compiler that held the host's sockets would keep them open for as long as it runs.
    ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
#endif

    // What the host blocks or ignores must not carry over.
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setsigmask(&attributes, &none);
    ::posix_spawnattr_setsigdefault(&attributes, &all);
    ::posix_spawnattr_setflags(
        &attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    const int error =
        ::posix_spawn(&pid_, process.command[0].c_str(), &actions, &attributes,
                      pointers_to(process.command).data(), pointers_to(process.environment).data());
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);
    return error;
  }

  const fs::path status_file_;
  pid_t pid_ = 0;
  bool lost_ = false;
  Descriptor pipe_;
  std::chrono::microseconds pause_ = 50us;
};

}  // namespace

std::vector<char*> pointers_to(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

ProcessResult run_process(const Process& process, const std::function<bool()>& cancelled) {
  if (cancelled()) throw Cancelled();
  const std::string name = fs::path(process.command[0]).filename();
  const auto deadline = std::chrono::steady_clock::now() + process.time_limit;

  Child child(process);
  ProcessResult result;
  std::optional<std::string> ending;
  while (!(ending = child.ending())) {
    if (cancelled()) throw Cancelled();
    if (std::chrono::steady_clock::now() > deadline) {
      throw CompileError(
          fmt::format("{}{} was stopped after {} s, the limit that COMPILE_TIMEOUT sets",
                      result.output, name, process.time_limit.count()));
    }
    child.read_some(result.output, 20ms);
  }
  while (result.output.size() < kOutputLimit && child.read_some(result.output, 0ms)) {
  }

  result.succeeded = ending->empty();
  if (!result.succeeded) {
    if (!result.output.empty() && !result.output.ends_with('\n')) result.output += '\n';
    result.output += fmt::format("{} {}", name, *ending);
  }
  return result;
}

}  // namespace stoker
