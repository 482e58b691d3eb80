#include "tools/wrappers/wrapper.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include "base/process.hpp"
#include "base/text.hpp"
#include "runtime/action/cache/action_cache.hpp"
#include "runtime/action/programs.hpp"
#include "runtime/action/wrappers.hpp"
#include "runtime/compile/toolchain/programs.hpp"
#include "runtime/jits/caller.hpp"
#include "runtime/jits/saved_call.hpp"
#include "tools/virtual_gpu/deferral.hpp"

namespace stoker::wrappers {
namespace {

using action::Outcome;

constexpr int kInterrupted = 255;  // nvcc's status after SIGTERM, and after an error in ptxas.
// The real compiler has no time limit, and one of FlashInfer's files can take many minutes.
constexpr std::chrono::hours kNoTimeLimit{24 * 7};

std::atomic<core::KernelCompiler*> cancelled_by_signals;

TextMap environment_with(TextMap variables) {
  variables.merge(process_environment());
  return variables;
}

// The command line alone says what to compile. An engine has already turned its own settings into
// flags, and Stoker's must not add any.
RuntimeOptions options_from(TextMap environment, std::string& bad_setting) {
  for (const char* setting :
       {"DEBUG", "CPP_STANDARD", "PRINT_COMPILER_COMMAND", "PRINT_LOAD_TIME", "PTXAS_VERBOSE",
        "DUMP_ASM", "DUMP_PTX", "DUMP_SASS", "LAUNCH_TIMEOUT", "INCLUDE_PATH"}) {
    environment.erase(fmt::format("DJ_JIT_{}", setting));
  }
  environment.erase("STOKER_JIT_INCLUDE_PATH");
  std::error_code ignored;
  environment[action::kCalledVariable] +=
      ":" + fs::read_symlink("/proc/self/exe", ignored).string();
  RuntimeOptions options{.settings = {{"USE_NVRTC", "0"}}, .environment = std::move(environment)};
  try {
    const Settings checked(options);
  } catch (const InputError& error) {
    // The real compiler can still be found and run.
    bad_setting = error.what();
    std::erase_if(*options.environment, [](const auto& variable) {
      const std::string& name = variable.first;
      return contains(name, "_JIT_") && !name.ends_with("_COMPILER") && !name.ends_with("_ON_MISS");
    });
  }
  return options;
}

// Compilers have process groups of their own, so a signal has to be handed on. One that the caller
// ignores stays ignored, as it would for the real compiler.
void cancel_on_signals(core::KernelCompiler& compiler) {
  cancelled_by_signals = &compiler;
  struct sigaction action{};
  action.sa_handler = [](int) {
    if (core::KernelCompiler* running = cancelled_by_signals) running->cancel();
  };
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction previous{};
    if (::sigaction(number, nullptr, &previous) == 0 && previous.sa_handler != SIG_IGN)
      ::sigaction(number, &action, nullptr);
  }
}

void print_warning(std::string_view message) {
  fmt::print(stderr, "stoker: warning: {}\n", message);
}

std::string version_in(const cache::Entry& entry, std::string_view metadata, const Tool& tool) {
  if (entry.kind == cache::EntryKind::action) {
    jits::SavedCall call = jits::SavedCall::parse(metadata);
    return fs::path(call.compiler).filename() == fs::path(tool.name).filename() ? call.version : "";
  }
  for (const auto& [name, answer] : compile::Details::parse(metadata).versions) {
    if (name == tool.name) return answer;
  }
  return "";
}

// What the tool answered to --version when it made the newest of its entries.
std::string stored_version(const Tool& tool, cache::Cache& store) {
  const auto is_compiled = [](const cache::Entry& entry) {
    return entry.has_binary() &&
           (entry.kind == cache::EntryKind::kernel || entry.kind == cache::EntryKind::action);
  };
  for (const cache::Entry& entry : store.list()) {
    if (!is_compiled(entry)) continue;
    std::string version = version_in(entry, store.read(entry.metadata).value_or(""), tool);
    if (!version.empty()) return version;
  }
  if (!store.has_remote()) return "";
  for (const auto& [entry, metadata] : store.list_remote()) {
    std::string version = is_compiled(entry) ? version_in(entry, metadata, tool) : "";
    if (!version.empty()) return version;
  }
  return "";
}

// A serving image has c++, to link with, but not the CUDA headers that a JIT's C++ files include.
// Its toolchain is then as good as absent, so the entry of another one serves.
bool lacks_toolkit_headers(const action::Action& call) {
  return !call.program.empty() && std::ranges::any_of(call.roots, [&](const action::Root& root) {
    std::error_code ignored;
    return root.kind == action::Root::Kind::toolkit && root.path.ends_with("/include") &&
           !fs::exists(call.directory / root.path / "crt", ignored);
  });
}

std::string with_target(const std::string& name, const std::string& target) {
  return target.empty() ? name : fmt::format("{} for {}", name, target);
}

}  // namespace

Wrapper::Wrapper(const TextMap& variables)
    : environment_(environment_with(variables)),
      options_(options_from(environment_, bad_setting_)),
      settings_(options_) {
  // An engine takes all that a compiler prints for the compiler's.
  options_.log = [verbose = settings_.print_compiler_command](LogLevel level,
                                                              std::string_view message) {
    if (level == LogLevel::warning) return print_warning(message);
    if (verbose) fmt::print(stderr, "stoker: {}\n", message);
  };
}

Wrapper::~Wrapper() {
  cancelled_by_signals = nullptr;
  if (compiler_) compiler_->shut_down();
}

core::KernelCompiler& Wrapper::compiler() {
  if (!bad_setting_.empty()) throw InputError(bad_setting_);
  return compiler_ ? *compiler_ : compiler_.emplace(options_, core::Dependencies());
}

int Wrapper::serve(const Tool& tool, const Words& arguments, const std::function<int()>& cached) {
  if (arguments == Words{"--version"} || arguments == Words{"-V"}) {
    answer_version(tool, arguments);
    return 0;
  }
  // Stoker has started this compile, through a script that leads back to a wrapper.
  if (environment_.contains(action::kCalledVariable)) become(tool.find(settings_), arguments);

  jit_ = jits::calling_jit(arguments);
  const Descriptor in_progress = virtual_gpu::mark_call_in_progress(settings_);
  try {
    return cached();
  } catch (const SourceRefused& error) {
    fmt::print(stderr, "{}\n", trim(error.what()));
    return contains(error.what(), "ptxas fatal") || contains(error.what(), "ptxas error")
               ? kInterrupted
               : 1;
  } catch (const Cancelled&) {
    throw;
  } catch (const MissError&) {
    throw;
  } catch (const PassOn& reason) {
    pass_on(tool, arguments, reason);
  } catch (const std::exception& error) {
    if (real_program(tool).empty())
      throw ToolchainError(fmt::format("the store cannot answer this call: {}", error.what()));
    print_warning(fmt::format("this call is not cached: {}", error.what()));
    pass_on(tool, arguments, PassOn("trouble in Stoker"));
  }
}

int Wrapper::compile(const Tool& tool, const Words& arguments,
                     const std::function<bool()>& otherwise) {
  const fs::path program = real_program(tool);
  const jits::CompileCommand command(
      {tool.name, arguments, fs::current_path(), environment_for(program)}, program);
  core::KernelCompiler& core = compiler();
  action::ActionCache actions(settings_, core.store, core.stamps,
                              [&] { return core.is_cancelled(); });
  auto found = actions.find(command);
  if (std::holds_alternative<action::ActionMiss>(found) && lacks_toolkit_headers(command)) {
    jits::CompileCommand without_toolchain = command;
    without_toolchain.program.clear();
    auto again = actions.find(without_toolchain);
    if (std::holds_alternative<action::ActionResult>(again)) found = std::move(again);
  }
  if (const auto* miss = std::get_if<action::ActionMiss>(&found)) {
    if (otherwise && otherwise()) return 0;
    const std::string name = with_target(command.name, command.target);
    const auto add_to_history = [&] { actions.add_to_history(command, command.metadata()); };
    check_may_compile(name, miss->reason, add_to_history);
    if (program.empty()) {
      add_to_history();
      log_event({.outcome = Outcome::refused, .name = name, .reason = "there is no compiler"});
      try {
        tool.find(settings_);
      } catch (const ToolchainError& error) {
        throw ToolchainError(
            fmt::format("{} is not in the store ({}), and {}", name, miss->reason, error.what()));
      }
    }
    cancel_on_signals(core);
    found = actions.run(command, kNoTimeLimit);
  }

  const auto& result = std::get<action::ActionResult>(found);
  fmt::print("{}", result.output);
  fmt::print(stderr, "{}", result.errors);
  const std::string reason = result.status != 0 ? "the compile failed" : result.not_stored;
  if (settings_.debug && !result.not_stored.empty())
    fmt::print(stderr, "stoker: {} is not stored: {}. {}\n", command.name, reason,
               result.particulars);
  log_event(
      {.outcome = !result.was_run  ? Outcome::hit
                  : reason.empty() ? Outcome::compiled
                                   : Outcome::passed_on,
       .name = result.particulars.empty() ? command.name : command.name + ": " + result.particulars,
       .reason = reason,
       .seconds_saved = result.was_run ? 0 : result.seconds});
  return result.status;
}

compile::Request Wrapper::request_for(const CompilerCall& call) {
  // A link's arguments do not tell the JIT, but the include directories of its compile do.
  if (jit_ == "other") jit_ = jits::calling_jit(call.source.include_dirs);
  return compiler().request_of_jit(call.source, call.target, jit_);
}

std::optional<compile::Artifact> Wrapper::find_kernel(const CompilerCall& call) {
  const compile::Request request = request_for(call);
  std::optional<compile::Artifact> found;
  const auto misses = compiler().lookup.search(
      {&request, 1}, true,
      [&](std::size_t, compile::Artifact artifact) { found = std::move(artifact); });
  if (!found) miss_reason_ = core::describe_miss(request, misses.front().reason).reason;
  return found;
}

void Wrapper::log_hit(const CompilerCall& call) {
  if (settings_.variable(action::kEventLogVariable).empty()) return;
  const compile::Request request = request_for(call);
  double seconds = 0;
  for (const cache::Entry& entry : compiler().store.find(request.key).entries)
    seconds = std::max(seconds, entry.compile_seconds);
  log_event({.outcome = Outcome::hit, .name = request.name(), .seconds_saved = seconds});
}

bool Wrapper::defer_kernel(const Tool& tool, const CompilerCall& call) {
  if (!virtual_gpu::may_hold_placeholder(call.output, settings_)) return false;
  compile::Request request = request_for(call);
  // Every source of such a JIT has the same name, so messages and listings show its kernel.
  request.recipe.name =
      virtual_gpu::kernel_named_in(call.source.text).value_or(request.recipe.name);
  try {
    check_may_compile(request);
    const fs::path program = real_program(tool);
    if (program.empty()) return false;
    if (!virtual_gpu::defer(request, program, settings_)) log_hit(call);
  } catch (const MissError&) {  // NOLINT(bugprone-empty-catch)
    // The refusal is in the report. The engine goes on, so that the report can name every miss.
  }
  action::write_output(absolute_path(call.output), virtual_gpu::placeholder_for(call.source.text));
  return true;
}

void Wrapper::add_to_history(const compile::Request& request) {
  const cache::Record record = compile::history_record(request);
  compiler().store.put({&record, 1});
}

void Wrapper::check_may_compile(const compile::Request& request) {
  check_may_compile(with_target(request.name(), request.recipe.target), miss_reason_,
                    [&] { add_to_history(request); });
}

compile::Artifact Wrapper::compile_kernel(const CompilerCall& call) {
  core::KernelCompiler& core = compiler();
  const compile::Request request = request_for(call);
  check_may_compile(request);
  cancel_on_signals(core);

  compile::Artifact artifact;
  try {
    compile::Outcome outcome;
    const std::size_t only = 0;
    core.scheduler.compile(
        {&request, 1}, {&only, 1},
        {.on_outcome = [&](std::size_t, compile::Outcome ended) { outcome = std::move(ended); },
         .is_urgent = true});
    // A failure with no error from the compiler is Stoker's own, and the real compiler gets a try.
    if (const auto* failure = std::get_if<compile::CompileFailure>(&outcome);
        failure != nullptr && contains(failure->diagnostics, "error")) {
      log_event(
          {.outcome = Outcome::passed_on, .name = request.name(), .reason = "the compile failed"});
      throw SourceRefused(failure->diagnostics);
    }
    artifact = compile::artifact_of(std::move(outcome));
  } catch (const ToolchainError&) {
    add_to_history(request);
    throw;
  }
  if (artifact.was_compiled) {
    log_event({.outcome = Outcome::compiled, .name = request.name()});
  } else {
    log_hit(call);  // Another rank has compiled it meanwhile.
  }
  return artifact;
}

void Wrapper::check_may_compile(const std::string& name, const std::string& reason,
                                const std::function<void()>& add_to_history) {
  const std::string message = fmt::format("{} is not in the store ({})", name, reason);
  if (settings_.on_miss == OnMiss::warn) print_warning(message);
  if (settings_.on_miss != OnMiss::error) return;
  add_to_history();
  log_event({.outcome = Outcome::refused, .name = name, .reason = "not in the store"});
  throw MissError(message +
                  ", and ON_MISS forbids compiling it. Prewarm it, or run 'stoker prewarm "
                  "--history' on a store that this process can write to");
}

void Wrapper::pass_on(const Tool& tool, const Words& arguments, const PassOn& reason) {
  if (reason.compiles()) {
    const auto source = std::ranges::find_if(arguments, jits::is_source_file);
    const std::string name =
        source != arguments.end() ? fs::path(*source).filename().string() : tool.name;
    const bool is_refused = settings_.on_miss == OnMiss::error;
    log_event({.outcome = is_refused ? Outcome::refused : Outcome::passed_on,
               .name = name,
               .reason = reason.what()});
    const std::string message = fmt::format("this call cannot be cached ({})", reason.what());
    if (is_refused) throw MissError(message + ", and ON_MISS forbids compiling it");
    if (settings_.on_miss == OnMiss::warn) print_warning(message);
  }
  fs::path program;
  try {
    program = tool.find(settings_);
  } catch (const ToolchainError& error) {
    throw ToolchainError(
        fmt::format("the store cannot answer this call ({}), and {}", reason.what(), error.what()));
  }
  if (settings_.debug)
    fmt::print(stderr, "stoker: passing the call to {}: {}\n", program.string(), reason.what());
  if (compiler_) compiler_->store.publish();
  become(program, arguments);
}

void Wrapper::log_event(action::Event event) const {
  event.jit = jit_;
  event.seconds_spent =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  action::log_event(settings_.variable(action::kEventLogVariable), event);
}

fs::path Wrapper::real_program(const Tool& tool) const {
  try {
    return tool.find(settings_);
  } catch (const action::NoToolchain&) {
    return {};
  }
}

bool Wrapper::run(const Tool& tool, const Words& arguments, const fs::path& directory) {
  if (settings_.on_miss == OnMiss::error)
    throw MissError("the object would have to be compiled, and ON_MISS forbids that");
  const fs::path program = tool.find(settings_);
  const pid_t child = ::fork();
  if (child == 0) {
    ::_exit(exit_status_of(tool.name, [&]() -> int {
      fs::current_path(directory);
      become(program, arguments);
    }));
  }
  int status = 0;
  return child > 0 && ::waitpid(child, &status, 0) == child && status == 0;
}

TextMap Wrapper::environment_for(const fs::path& program) const {
  TextMap variables = environment_;
  std::erase_if(variables, [](const auto& variable) { return may_hold_secret(variable.first); });
  variables[action::kCalledVariable] = action::called_with(program, settings_);
  return variables;
}

void Wrapper::become(const fs::path& program, const Words& arguments) const {
  Words command = {program};
  compile::append(command, arguments);
  Words environment;
  for (const auto& [name, value] : environment_for(program))
    environment.push_back(fmt::format("{}={}", name, value));
  ::execve(program.c_str(), pointers_to(command).data(), pointers_to(environment).data());
  throw ToolchainError(
      fmt::format("{} cannot be started: {}", program.string(), error_text(errno)));
}

void Wrapper::answer_version(const Tool& tool, const Words& arguments) {
  try {
    become(tool.find(settings_), arguments);
  } catch (const action::NoToolchain& error) {
    options_.log = [](LogLevel, std::string_view) {};  // DeepJIT keys on all that is printed.
    const std::string version = stored_version(tool, compiler().store);
    if (version.empty()) {
      throw ToolchainError(
          fmt::format("the store has nothing that {} made, and {}", tool.name, error.what()));
    }
    fmt::print("{}", version);
  }
}

std::optional<std::string> take_launched_program(Words& arguments) {
  if (arguments.empty() || arguments[0].starts_with('-') || jits::is_source_file(arguments[0]))
    return std::nullopt;
  fs::path word = arguments[0];
  // On a machine with no compiler there is only the name to go by.
  const std::string name = word.filename();
  const bool is_named_so = name == "nvcc" || name == "cc" || name == "gcc" || name.ends_with("++");
  const bool is_library = contains(name, ".so") || name.ends_with(".o") || name.ends_with(".a");
  const char* path = std::getenv("PATH");
  if (!is_named_so &&
      (is_library || !action::find_program(word.native(), path != nullptr ? path : "")))
    return std::nullopt;
  arguments.erase(arguments.begin());
  return word;
}

int exit_status_of(std::string_view program, const std::function<int()>& work) {
  try {
    return work();
  } catch (const Cancelled&) {
    fmt::print(stderr, "{}: Terminated\n", program);
    return kInterrupted;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: error: {}\n", program, error.what());
    return 1;
  }
}

}  // namespace stoker::wrappers
