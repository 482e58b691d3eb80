#include "tools/wrappers/wrapper.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <optional>

#include "base/process.hpp"
#include "base/text.hpp"
#include "runtime/action/wrappers.hpp"
#include "runtime/compile/toolchain/programs.hpp"
#include "tools/common/signals.hpp"

namespace stoker::wrappers {
namespace {

constexpr int kInterrupted = 255;  // nvcc's status after SIGTERM.

TextMap environment_with(TextMap variables) {
  variables.merge(process_environment());
  return variables;
}

// The command line alone says what to compile. An engine has already turned its own settings into
// flags, and Stoker's must not add any.
RuntimeOptions options_from(TextMap environment) {
  for (const char* setting :
       {"DEBUG", "CPP_STANDARD", "PRINT_COMPILER_COMMAND", "PRINT_LOAD_TIME", "PTXAS_VERBOSE",
        "DUMP_ASM", "DUMP_PTX", "DUMP_SASS", "LAUNCH_TIMEOUT", "INCLUDE_PATH"}) {
    environment.erase(fmt::format("DJ_JIT_{}", setting));
  }
  environment.erase("STOKER_JIT_INCLUDE_PATH");
  std::error_code ignored;
  environment[action::kCalledVariable] +=
      ":" + fs::read_symlink("/proc/self/exe", ignored).string();
  return {.settings = {{"USE_NVRTC", "0"},
                       {"WITH_LINEINFO", "0"},
                       {"KERNEL_DEBUG_INFO", "0"},
                       {"PTXAS_CHECK", "0"},
                       {"CHECK_NO_SPILLS", "0"},
                       {"CHECK_NO_LOCAL_MEMORY", "0"}},
          .environment = std::move(environment)};
}

// A compiler goes on through a signal that its caller ignores.
void keep_ignoring_signals() {
  sigset_t ignored;
  sigemptyset(&ignored);
  for (const int number : {SIGINT, SIGTERM}) {
    struct sigaction action{};
    if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
      sigaddset(&ignored, number);
  }
  ::sigprocmask(SIG_BLOCK, &ignored, nullptr);
}

std::optional<std::string> stored_version(const Tool& tool, Runtime& runtime) {
  for (const StoredKernel& kernel : runtime.store().list()) {  // The newest first.
    if (kernel.kind != "kernel" || !kernel.target.starts_with(tool.targets)) continue;
    for (const StoredDetails& details : runtime.store().show(kernel.key)) {
      for (const auto& [name, answer] : details.versions) {
        if (name == tool.name) return answer;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

Wrapper::Wrapper(const TextMap& variables)
    : environment_(environment_with(variables)),
      options_(options_from(environment_)),
      settings_(options_) {
  // An engine takes all that a compiler prints for the compiler's.
  options_.log = [verbose = settings_.print_compiler_command](LogLevel level,
                                                              std::string_view message) {
    if (level == LogLevel::warning || verbose)
      fmt::print(stderr, "stoker: {}{}\n", level == LogLevel::warning ? "warning: " : "", message);
  };
}

void Wrapper::serve(const Tool& tool, const Words& arguments,
                    const std::function<void()>& cached) const {
  if (arguments == Words{"--version"} || arguments == Words{"-V"})
    return answer_version(tool, arguments);

  std::string reason = "Stoker itself has made this call";
  try {
    if (!environment_.contains(action::kCalledVariable)) return cached();
  } catch (const Cancelled&) {
    throw;
  } catch (const MissError&) {
    throw;
  } catch (const Error& error) {
    reason = error.what();
  }
  try {
    const fs::path program = tool.find(settings_);
    if (settings_.debug)
      fmt::print(stderr, "stoker: passing the call to {}: {}\n", program.string(), reason);
    become(program, arguments);
  } catch (const ToolchainError& error) {
    throw ToolchainError(
        contains(reason, error.what())
            ? "the store cannot answer this call: " + reason
            : fmt::format("the store cannot answer this call ({}), and {}", reason, error.what()));
  }
}

Words Wrapper::system_directories() const {
  Words directories = {"/usr/local/include", "/usr/include"};
  std::error_code error;
  for (fs::directory_iterator item("/usr/include/c++", error), end; !error && item != end;
       item.increment(error)) {
    directories.push_back(item->path());
  }
  for (const char* variable : {"CPATH", "CPLUS_INCLUDE_PATH"}) {
    compile::append(directories, settings_.directories_in(variable));
  }
  return directories;
}

Binary Wrapper::obtain(const CompilerCall& call) const {
  keep_ignoring_signals();
  Runtime runtime(options_);
  const OnMiss policy = settings_.on_miss;
  runtime.seal(policy, [&](const Miss& miss) {
    const std::string message =
        fmt::format("{} for {} is not in the store ({})", miss.kernel, miss.target, miss.reason);
    if (policy == OnMiss::error) throw MissError(message + ", and ON_MISS forbids compiling it");
    if (policy == OnMiss::warn) options_.log(LogLevel::warning, message);
  });
  return cli::cancellable(runtime, [&] { return runtime.compile(call.source, call.target); });
}

bool Wrapper::run(const Tool& tool, const Words& arguments, const fs::path& directory) const {
  const fs::path program = tool.find(settings_);
  const pid_t child = ::fork();
  if (child == 0) {
    ::_exit(exit_status_of(tool.name, [&] {
      fs::current_path(directory);
      become(program, arguments);
    }));
  }
  int status = 0;
  return child > 0 && ::waitpid(child, &status, 0) == child && status == 0;
}

void Wrapper::become(const fs::path& program, const Words& arguments) const {
  Words command = {program};
  compile::append(command, arguments);
  TextMap variables = environment_;
  variables[action::kCalledVariable] = action::called_with(program, settings_);
  Words environment;
  for (const auto& [name, value] : variables) {
    if (!may_hold_secret(name)) environment.push_back(name + "=" + value);
  }
  ::execve(program.c_str(), pointers_to(command).data(), pointers_to(environment).data());
  throw ToolchainError(
      fmt::format("{} cannot be started: {}", program.string(), error_text(errno)));
}

void Wrapper::answer_version(const Tool& tool, const Words& arguments) const {
  try {
    become(tool.find(settings_), arguments);
  } catch (const ToolchainError& error) {
    RuntimeOptions quiet = options_;  // DeepJIT puts all that is printed into its keys.
    quiet.log = [](LogLevel, std::string_view) {};
    Runtime runtime(quiet);
    const auto answer = stored_version(tool, runtime);
    if (!answer) {
      throw ToolchainError(
          fmt::format("the store has no kernel that {} made, and {}", tool.name, error.what()));
    }
    fmt::print("{}", *answer);
  }
}

void write_output(const fs::path& file, std::string_view bytes) {
  std::error_code ignored;
  if (file == "-" || !fs::is_directory(absolute_path(file).parent_path(), ignored))
    throw InputError(fmt::format("{} is not a file in a directory", file.string()));
  write_file(file, bytes);
}

int exit_status_of(std::string_view program, const std::function<void()>& work) {
  try {
    work();
    return 0;
  } catch (const Cancelled&) {
    fmt::print(stderr, "{}: Terminated\n", program);
    return kInterrupted;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: error: {}\n", program, error.what());
    return 1;
  }
}

}  // namespace stoker::wrappers
