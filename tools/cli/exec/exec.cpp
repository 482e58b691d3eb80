#include "tools/cli/exec/exec.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <optional>
#include <random>

#include "base/text.hpp"
#include "runtime/action/event_log.hpp"
#include "tools/cli/exec/child.hpp"
#include "tools/cli/exec/hooks.hpp"
#include "tools/cli/exec/report.hpp"
#include "tools/cli/exec/tilelang_tunings.hpp"
#include "tools/cli/exec/workspace.hpp"
#include "tools/cli/output_files.hpp"

namespace stoker::cli::exec {
namespace {

// Does something that the engine can do without.
void attempt(Console& console, std::string_view failure, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    console.say(fmt::format("warning: {}: {}", failure, error.what()));
  }
}

int print_environment(const Request& request, const Settings& settings, Console& console) {
  const Places places = {.hooks = empty_hooks_directory(request.hooks_dir, settings),
                         .caches = empty_caches_directory(settings)};
  const TextMap variables = write_hooks(places, settings, console);
  std::string text;
  if (request.json) {
    const nlohmann::ordered_json result = {
        {"ok", true}, {"command", "exec"}, {"environment", variables}};
    text = result.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
  } else {
    for (const auto& [name, value] : variables)
      text += fmt::format("{}={}\n", name, shell_word(value));
  }
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
    throw Error("cannot write the result: " + error_text(errno));
  return 0;
}

// What `stoker exec` sets up for one run of an engine.
struct Start {
  Start(const Settings& settings, Console& console)
      : workspace(settings),
        events(workspace.path() / "events"),
        tunings(workspace.path() / "caches/tilelang", settings),
        variables(write_hooks({.hooks = workspace.path() / "hooks",
                               .caches = workspace.path() / "caches",
                               .start_id = fmt::format("{:08x}", std::random_device()())},
                              settings, console)) {
    write_file(events, "");
    variables[action::kEventLogVariable] = events;
    variables["TILELANG_CACHE_DIR"] = tunings.cache();
  }

  Workspace workspace;
  fs::path events;
  TileLangTunings tunings;
  TextMap variables;
};

}  // namespace

int run(const Request& request, Console& console) {
  RuntimeOptions options;
  if (!request.cache_dir.empty()) options.settings["CACHE_DIR"] = request.cache_dir;
  const Settings settings(options);
  for (const std::string& warning : settings.warnings) console.say("warning: " + warning);
  if (request.print_env) return print_environment(request, settings, console);
  if (!request.report.empty()) check_writable(request.report);

  hold_signals();
  std::optional<Start> start;
  const auto prepare = [&] { start.emplace(settings, console); };
  // Without hooks nothing would stop a compile, so a run that is meant as a proof must not start.
  if (settings.on_miss == OnMiss::error) {
    prepare();
  } else {
    attempt(console, "the command runs without Stoker", prepare);
  }

  bool saves_tunings = start.has_value();
  const auto save_tunings = [&] {
    if (!std::exchange(saves_tunings, false)) return;
    attempt(console, "TileLang's new tuning results cannot be kept", [&] {
      start->tunings.save();
      saves_tunings = true;
    });
  };

  TextMap environment = start ? start->variables : TextMap();
  environment.insert(settings.environment.begin(), settings.environment.end());
  const Ending ending = run_child(request.program, environment, save_tunings);
  save_tunings();

  if (start) {
    attempt(console, "there is no report", [&] {
      const Report report = summarize(action::read_events(start->events), ending.status());
      if (ending.started) std::fputs(to_text(report).c_str(), stderr);
      if (!request.report.empty()) write_report(request.report, report);
    });
  }
  start.reset();
  return end_alike(ending);
}

}  // namespace stoker::cli::exec
