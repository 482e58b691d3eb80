#include "tools/cli/exec/process_tree.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <fstream>

#include "base/text.hpp"
#include "tools/cli/exec/child.hpp"

namespace stoker::cli::exec {
namespace {

constexpr std::size_t kLongestLine = 1 << 16;

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0)
      throw Error("cannot make a pipe: " + error_text(errno));
    reader = Descriptor(ends[0]);
    writer = Descriptor(ends[1]);
  }

  Descriptor reader;
  Descriptor writer;
};

// A child's id cannot go to another process before it is reaped, so this kills no stranger.
void kill_children() {
  std::error_code ignored;
  for (const fs::path& process : fs::directory_iterator("/proc", ignored)) {
    const auto id = parse_integer(process.filename().native());
    std::string status;
    if (!id || !std::getline(std::ifstream(process / "stat"), status, '\0')) continue;
    const auto fields = split(std::string_view(status).substr(status.rfind(')') + 1), ' ');
    if (fields.size() > 2 && parse_integer(fields[2]) == ::getpid())
      ::kill(static_cast<pid_t>(*id), SIGKILL);
  }
}

[[noreturn]] void keep(const std::vector<std::string>& command, const TextMap& environment,
                       int lifeline) noexcept {
  ::setsid();  // What kills this program's process group must leave the keeper to clean up.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  const Ending ending = run_child(command, environment, [&] {
    if (pollfd closed = {lifeline, POLLIN}; ::poll(&closed, 1, 0) > 0) kill_children();
  });
  // Each death makes the next generation this process's children.
  for (kill_children(); ::wait(nullptr) > 0;) kill_children();
  ::_exit(ending.status());
}

}  // namespace

ProcessTree::ProcessTree(const std::vector<std::string>& command, const TextMap& environment,
                         OnLine on_line)
    : on_line_(std::move(on_line)) {
  Pipe lifeline;
  Pipe output;
  Pipe errors;
  keeper_ = ::fork();
  if (keeper_ < 0) throw Error(fmt::format("cannot run {}: {}", command[0], error_text(errno)));
  if (keeper_ == 0) {
    ::dup2(output.writer.get(), STDOUT_FILENO);
    ::dup2(errors.writer.get(), STDERR_FILENO);
    for (Descriptor* end : {&lifeline.writer, &output.reader, &errors.reader}) *end = Descriptor();
    keep(command, environment, lifeline.reader.get());
  }
  lifeline_ = std::move(lifeline.writer);
  outputs_ = {Output{std::move(output.reader), stdout}, Output{std::move(errors.reader), stderr}};
}

ProcessTree::~ProcessTree() {
  stop();
  for (Output& output : outputs_) output.pipe = Descriptor();
  if (!status_) ::waitpid(keeper_, nullptr, 0);
}

void ProcessTree::stop() {
  if (lifeline_ && !status_) ::kill(keeper_, SIGTERM);
  lifeline_ = Descriptor();
}

std::optional<int> ProcessTree::watch(std::chrono::milliseconds moment) {
  std::array<pollfd, 2> ends = {
      {{outputs_[0].pipe.get(), POLLIN}, {outputs_[1].pipe.get(), POLLIN}}};
  ::poll(ends.data(), ends.size(), static_cast<int>(moment.count()));
  for (std::size_t i = 0; i < ends.size(); ++i) {
    if (ends.at(i).revents != 0) pass_on(outputs_.at(i));
  }
  // The keeper holds the pipes until it exits.
  if (!status_ && !outputs_[0].pipe && !outputs_[1].pipe) {
    int status = 0;
    ::waitpid(keeper_, &status, 0);
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return status_;
}

void ProcessTree::pass_on(Output& output) {
  std::string bytes(kLongestLine, '\0');
  const ssize_t size = ::read(output.pipe.get(), bytes.data(), bytes.size());
  if (size <= 0) {
    output.pipe = Descriptor();
    return on_line_(output.unfinished_line);
  }
  bytes.resize(size);
  std::fwrite(bytes.data(), 1, bytes.size(), output.destination);
  std::fflush(output.destination);
  for (const char c : bytes) {
    if (c == '\n' || c == '\r') {
      on_line_(std::exchange(output.unfinished_line, {}));
    } else if (output.unfinished_line.size() < kLongestLine) {
      output.unfinished_line += c;
    }
  }
}

}  // namespace stoker::cli::exec
