#include "base/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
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
constexpr int kSignalBase = 128;

// A host that ignores SIGCHLD, or reaps children itself, leaves no exit status to wait for. So a
// shell starts the program and writes its status to descriptor 3. The script is fixed, and the
// command is only its argument vector. The shell's own messages, such as "Killed", are dropped.
constexpr const char* kReporter =
    R"(exec 4>&2 2>/dev/null; (exec "$@" 2>&4 3>&- 4>&-); s=$?; echo $s >&3; exit $s)";

// dash drops variables whose names it cannot spell, and bash exports its functions in such ones.
bool needs_no_shell(const Process& process) {
  struct sigaction action{};
  return std::ranges::any_of(
             process.environment,
             [](const std::string& entry) { return !is_identifier(split(entry, '=').front()); }) &&
         ::sigaction(SIGCHLD, nullptr, &action) == 0 && action.sa_handler == SIG_DFL &&
         (action.sa_flags & SA_NOCLDWAIT) == 0;
}

class Child {
 public:
  enum Stream { kOutput, kErrors, kStatus, kStreams };

  explicit Child(Process process) {
    const std::string program = process.command[0];
    int error = ::access((process.directory / program).c_str(), X_OK) == 0 ? 0 : errno;
    const bool reports = !needs_no_shell(process);
    if (reports)
      process.command.insert(process.command.begin(), {"/bin/sh", "-c", kReporter, "sh"});
    if (error == 0) error = spawn(process, reports);
    if (error != 0)
      throw ToolchainError(fmt::format("cannot start {}: {}", program, error_text(error)));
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

  // Collects what arrives within `wait`. Returns whether anything did.
  bool read_some(std::chrono::milliseconds wait) {
    if (std::ranges::none_of(pipes_, [](const Descriptor& pipe) { return pipe.get() >= 0; })) {
      if (wait > 0ms)
        std::this_thread::sleep_for(pause_ = std::min<std::chrono::microseconds>(2 * pause_, wait));
      return false;
    }
    std::array<pollfd, kStreams> requests{};
    for (int i = 0; i < kStreams; ++i) requests[i] = {.fd = pipes_[i].get(), .events = POLLIN};
    if (::poll(requests.data(), kStreams, static_cast<int>(wait.count())) <= 0) return false;
    std::array<char, 16384> buffer{};
    bool has_read = false;
    for (int i = 0; i < kStreams; ++i) {
      if (requests[i].revents == 0) continue;
      const ssize_t count = ::read(pipes_[i].get(), buffer.data(), buffer.size());
      if (count == 0) pipes_[i] = Descriptor();
      if (count <= 0) continue;
      has_read = true;
      truncated = truncated || texts[i].size() >= kOutputLimit;
      if (texts[i].size() < kOutputLimit) texts[i].append(buffer.data(), count);
    }
    return has_read;
  }

  bool has_ended() {
    siginfo_t info{};
    if (::waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
      lost_ = errno == ECHILD;
      return lost_;
    }
    if (info.si_pid != 0) status_ = info.si_status + (info.si_code == CLD_EXITED ? 0 : kSignalBase);
    return info.si_pid != 0;
  }

  // Unset if the host took the status and the shell did not live to report it.
  std::optional<std::int64_t> status() const {
    return lost_ ? parse_integer(trim(texts[kStatus])) : status_;
  }

  std::array<std::string, kStreams> texts;
  bool truncated = false;

 private:
  int spawn(const Process& process, bool reports) {
    const ForkGuard guard;  // A fork by the host would keep the pipes' writing ends open.
    std::array<Descriptor, kStreams> writing_ends;
    for (int i = 0; i < kStreams; ++i) {
      std::array<int, 2> ends{};
      if (::pipe2(ends.data(), O_CLOEXEC) != 0) return errno;
      pipes_[i] = Descriptor(ends[0]);
      // Out of the way of the numbers that it is copied to, in case the host has those closed.
      const Descriptor end(ends[1]);
      writing_ends[i] = Descriptor(::fcntl(end.get(), F_DUPFD_CLOEXEC, kStreams + 1));
      if (!writing_ends[i]) return errno;
    }

    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    const auto connect = [&](Stream stream, int number) {
      ::posix_spawn_file_actions_adddup2(&actions, writing_ends[stream].get(), number);
    };
    connect(kOutput, STDOUT_FILENO);
    connect(process.separate_errors ? kErrors : kOutput, STDERR_FILENO);
    if (reports) connect(kStatus, STDERR_FILENO + 1);
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    ::posix_spawn_file_actions_addchdir_np(&actions, process.directory.c_str());
#if __GLIBC_PREREQ(2, 34)
    // A compiler that held the host's sockets would keep them open for as long as it runs.
    ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + (reports ? 2 : 1));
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

  pid_t pid_ = 0;
  bool lost_ = false;
  int status_ = 0;
  std::array<Descriptor, kStreams> pipes_;
  std::chrono::microseconds pause_ = 50us;
};

std::string ending_of(std::optional<std::int64_t> status) {
  if (!status) return "was killed";
  const std::int64_t signal = *status - kSignalBase;
  if (signal <= 0 || signal >= NSIG) return fmt::format("exited with status {}", *status);
  return fmt::format("was ended by signal {}{}", signal,
                     signal == SIGKILL ? ", perhaps for lack of memory" : "");
}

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
  while (!child.has_ended()) {
    if (cancelled()) throw Cancelled();
    if (std::chrono::steady_clock::now() > deadline) {
      throw CompileTimeout(
          fmt::format("{}{}{} was stopped after {} s, the limit that COMPILE_TIMEOUT sets",
                      child.texts[Child::kOutput], child.texts[Child::kErrors], name,
                      process.time_limit.count()));
    }
    child.read_some(20ms);
  }
  while (child.read_some(0ms) && !child.truncated) {
  }

  const auto status = child.status();
  ProcessResult result{.succeeded = status == 0,
                       .output = std::move(child.texts[Child::kOutput]),
                       .errors = std::move(child.texts[Child::kErrors]),
                       .status = static_cast<int>(status.value_or(kSignalBase + SIGKILL)),
                       .truncated = child.truncated};
  if (!result.succeeded && !process.separate_errors) {
    if (!result.output.empty() && !result.output.ends_with('\n')) result.output += '\n';
    result.output += fmt::format("{} {}", name, ending_of(status));
  }
  return result;
}

}  // namespace stoker
