#include "tools/cli/exec/virtual_start.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>

#include "base/text.hpp"
#include "runtime/action/event_log.hpp"
#include "tools/cli/exec/child.hpp"
#include "tools/cli/exec/deferred_compiles.hpp"
#include "tools/cli/exec/hooks.hpp"
#include "tools/cli/exec/process_tree.hpp"
#include "tools/cli/exec/report.hpp"
#include "tools/cli/exec/workspace.hpp"
#include "tools/cli/format.hpp"
#include "tools/cli/output_files.hpp"
#include "tools/virtual_gpu/deferral.hpp"
#include "tools/virtual_gpu/installation.hpp"
#include "tools/virtual_gpu/profile.hpp"

namespace stoker::cli::exec {
namespace {

using namespace std::chrono_literals;
using SteadyTime = std::chrono::steady_clock::time_point;

constexpr auto kIdleOnceReady = 2s;
constexpr auto kBetweenProgressLines = 10s;
constexpr std::size_t kMostWarnings = 100;
constexpr std::size_t kLongestPrefix = 200;

// The message, if the line warns that the engine has given something up.
std::optional<std::string> fallback_warning_in(std::string_view line) {
  const std::string lower = to_lower(line);
  const auto says = [&](std::string_view words) { return contains(lower, words); };
  // SGLang's lines have no level, so these count in any line.
  constexpr std::array kFallbacks = {"falling back",     "fall back", "falls back",
                                     "disabled because", "disabling", "failed to initialize"};
  constexpr std::array kLosses = {"fallback",      "disabl",      "not supported", "unsupported",
                                  "not available", "unavailable", "failed",        "skipping"};
  const bool is_warning = lower.find("warning") < kLongestPrefix;
  if (std::ranges::none_of(kFallbacks, says) && !(is_warning && std::ranges::any_of(kLosses, says)))
    return std::nullopt;
  // A log's prefix of rank, time and source line differs for each copy of a message.
  const std::size_t prefix = line.substr(0, kLongestPrefix).find("] ");
  return one_line(std::string(line.substr(prefix == line.npos ? 0 : prefix + 2, 400)));
}

int interrupting_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) sigaddset(&signals, number);
  const timespec now{};
  return std::max(0, ::sigtimedwait(&signals, nullptr, &now));
}

Settings settings_for(const Request& request) {
  TextMap environment = process_environment();
  environment.erase("TRITON_CACHE_MANAGER");  // Another one could keep tuning results anywhere.
  if (!request.cache_dir.empty()) environment["STOKER_JIT_CACHE_DIR"] = request.cache_dir;
  if (!request.jobs.empty()) environment["STOKER_JIT_JOBS"] = request.jobs;
  if (request.check_only) environment["STOKER_JIT_ON_MISS"] = "error";
  return Settings({.environment = environment});
}

// Says what each JIT has been given so far, now and then.
class Progress {
 public:
  Progress(fs::path event_log, Console& console) : log_(std::move(event_log)), console_(console) {}

  void update(const std::map<std::string, std::uint64_t>& unfinished) {
    const SteadyTime now = std::chrono::steady_clock::now();
    if (const auto size = fs::file_size(log_); std::exchange(log_size_, size) != size)
      last_call_ = now;
    if (now - last_line_ < kBetweenProgressLines) return;
    last_line_ = now;
    Report report = summarize(action::read_events(log_), 0);
    for (const auto& [jit, count] : unfinished) report.jits[jit];
    std::vector<std::string> parts;
    for (const auto& [jit, tally] : report.jits) {
      parts.push_back(fmt::format("{}: {} compiled, {} stored", jit, tally.compiled, tally.hits));
      if (unfinished.contains(jit)) parts.back() += fmt::format(", {} to go", unfinished.at(jit));
      if (tally.refused != 0) parts.back() += fmt::format(", {} missing", tally.refused);
    }
    if (const std::string line = join(parts, "; "); std::exchange(shown_, line) != line)
      console_.say(line);
  }

  // Whether some JIT has asked for something, and then none for this long.
  bool is_idle_for(std::chrono::seconds time) const {
    return last_call_ && std::chrono::steady_clock::now() - *last_call_ >= time;
  }
  void count_idle_time_from_now() { last_call_ = std::chrono::steady_clock::now(); }

 private:
  const fs::path log_;
  Console& console_;
  std::uintmax_t log_size_ = 0;
  std::optional<SteadyTime> last_call_;
  SteadyTime last_line_ = std::chrono::steady_clock::now();
  std::string shown_;
};

class VirtualStart {
 public:
  VirtualStart(const Request& request, const virtual_gpu::Card& card, Console& console)
      : request_(request),
        console_(console),
        settings_(settings_for(request)),
        // A real run never takes one of these directories, which may be left with placeholders.
        workspace_(settings_, "virtual"),
        environment_(hooked_environment()),
        gpu_(workspace_.path(), card, request.sweep, settings_) {
    gpu_.allow_writes(settings_, request.writable);
  }

  // The signal is the one that interrupted it, if any.
  Ending run() {
    const Ending ending = supervise();
    if (ending.signal == 0) return ending;
    for (const std::string& file : gpu_.keep_overlay()) console_.say("set aside: " + file);
    return ending;
  }

 private:
  Ending supervise() {
    TextMap environment = environment_;
    gpu_.add_to(environment);
    ProcessTree tree(request_.program, environment, [this](std::string_view line) { read(line); });
    DeferredCompiles compiles(workspace_.path() / virtual_gpu::kDeferredDirectory, event_log_,
                              environment_, console_);
    Progress progress(event_log_, console_);
    for (;;) {
      const std::optional<int> status = tree.watch(100ms);
      const auto unfinished = compiles.take_new();
      progress.update(unfinished);
      if (const int signal = interrupting_signal()) {
        console_.say("interrupted; the kernels that were finished are kept");
        return {.signal = signal};
      }
      if (status && unfinished.empty())
        return {.exit_code = conclude(was_stopped_ ? 0 : *status, compiles.failures())};
      if (!status && !was_stopped_ && has_nothing_left_to_do(progress)) {
        console_.say("the command is idle, so it is being stopped");
        was_stopped_ = true;
        tree.stop();
      }
    }
  }

  TextMap hooked_environment() {
    for (const std::string& warning : settings_.warnings) console_.say("warning: " + warning);
    // The new home directory links to the default store, which has to exist for that.
    if (std::error_code ignored; !settings_.default_cache_dir().empty())
      fs::create_directories(settings_.default_cache_dir(), ignored);
    const fs::path caches = workspace_.path() / "caches";
    TextMap environment = write_hooks(
        {.hooks = workspace_.path() / "hooks", .caches = caches, .start_id = "-virtual"}, settings_,
        console_);
    write_file(event_log_, "");
    environment[action::kEventLogVariable] = event_log_;
    environment["TILELANG_CACHE_DIR"] = caches / "tilelang";
    environment.insert(settings_.environment.begin(), settings_.environment.end());
    return environment;
  }

  void read(std::string_view line) {
    if (was_stopped_ || warnings_.size() == kMostWarnings) return;
    const auto warning = fallback_warning_in(line);
    if (warning && std::ranges::count(warnings_, *warning) == 0) warnings_.push_back(*warning);
  }

  bool has_nothing_left_to_do(Progress& progress) {
    if (!server_result_) {
      server_result_ = gpu_.server_result();
      if (server_result_) progress.count_idle_time_from_now();
    }
    if (virtual_gpu::has_call_in_progress(workspace_.path())) return false;
    if (request_.idle != 0) return progress.is_idle_for(std::chrono::seconds(request_.idle));
    return server_result_ && progress.is_idle_for(kIdleOnceReady);
  }

  int conclude(int status, std::uint64_t failures) {
    const std::vector<action::Event> events = action::read_events(event_log_);
    Report report = summarize(events, status);
    VirtualFindings& findings =
        report.findings.emplace(VirtualFindings{gpu_.gaps(), warnings_, gpu_.keep_overlay()});
    for (const action::Event& event : events) {
      if (event.outcome == action::Outcome::refused)
        findings.missing.push_back(fmt::format("{}: {}", event.jit, event.name));
    }
    remove_repeats(findings.missing);
    std::fputs(to_text(report).c_str(), stderr);
    if (!request_.report.empty()) write_report(request_.report, report);

    if (report.total.passed_on > failures) {
      console_.say(
          "warning: what was passed on is not in the store, so production will compile it");
    }
    std::vector<std::string> errors;
    if (!findings.missing.empty())
      errors.push_back("the store lacks " + count_text(findings.missing.size(), "kernel"));
    if (failures != 0)
      errors.push_back(count_text(failures, "kernel") + " did not reach the store");
    if (status != 0) {
      errors.push_back(fmt::format(
          "the command failed with status {}, so it may not have asked for all its kernels",
          status));
    }
    if (server_result_ && !server_result_->empty()) errors.push_back(*server_result_);
    if (request_.sweep && !server_result_ && status == 0)
      errors.emplace_back("--sweep found no server; it needs one that runs on uvicorn");
    for (const std::string& error : errors) console_.say("error: " + error);
    return errors.empty() ? 0 : 1;
  }

  const Request& request_;
  Console& console_;
  const Settings settings_;
  const Workspace workspace_;
  const fs::path event_log_ = workspace_.path() / "events";
  const TextMap environment_;
  const virtual_gpu::Installation gpu_;
  std::vector<std::string> warnings_;
  std::optional<std::string> server_result_;
  bool was_stopped_ = false;
};

}  // namespace

int prewarm_on_virtual_gpu(const Request& request, Console& console) {
  virtual_gpu::Profile profile = virtual_gpu::load_profile(request.gpu);
  profile.card.count = request.gpus;
  if (!request.report.empty()) check_writable(request.report);
  console.say(
      fmt::format("running on {} x virtual {}, as a {} describes it. No kernel runs, so the "
                  "command's results and timings are meaningless",
                  request.gpus, profile.card.name.data(), one_line(profile.source)));
  hold_signals();
  const Ending ending = VirtualStart(request, profile.card, console).run();
  return end_alike(ending);
}

}  // namespace stoker::cli::exec
