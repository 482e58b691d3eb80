#include "tools/cli/commands.hpp"
#include "runtime/api/diagnose.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/stoker.hpp>

#include "base/text.hpp"
#include "tools/cli/check/check.hpp"
#include "tools/cli/format.hpp"
#include "tools/cli/output_files.hpp"
#include "tools/cli/prewarm.hpp"
#include "tools/cli/run.hpp"
#include "tools/cli/tune.hpp"
#include "tools/common/signals.hpp"
#include "tools/virtual_gpu/profile.hpp"

namespace stoker::cli {
namespace {

RuntimeOptions runtime_options(const Request& request, Console& console) {
  RuntimeOptions options{.log = [&console](LogLevel level, std::string_view message) {
    console.say(fmt::format("{}{}", level == LogLevel::warning ? "warning: " : "", message));
  }};
  if (request.targets.size() == 1) options.settings["TARGET"] = request.targets.front();
  if (!request.jobs.empty()) options.settings["JOBS"] = request.jobs;
  if (!request.device_model.empty()) options.settings["DEVICE_MODEL"] = request.device_model;
  if (!request.cache_dir.empty()) options.settings["CACHE_DIR"] = request.cache_dir;
  for (const std::string& directory : request.include_dirs) {
    if (!fs::is_directory(directory))
      console.say(fmt::format("warning: -I {}: no such directory", directory));
    options.include_dirs.push_back(fs::absolute(directory));
  }
  return options;
}

void note_cpu_default(Runtime& runtime, Console& console) {
  const bool chosen = std::ranges::any_of(runtime.settings(), [](const SettingInfo& setting) {
    return (setting.name == "TARGET" || setting.name == "BACKEND") && setting.origin != "default";
  });
  if (!chosen && runtime.current_device().info().is_cpu) {
    console.say(fmt::format("note: no GPU or NPU was found, so the target is the CPU ({})",
                            runtime.target()));
  }
}

// Calls `action` with what names the request's kernel: a template and values, or a Source.
template <typename Action>
auto with_kernel(Runtime& runtime, const Request& request, Action action) {
  const std::vector<NamedValue> values = borrow(request.values);
  const bool is_template = request.source.empty();
  if (is_template && request.flags.empty() && request.defines.empty()) {
    return action(request.template_name, values);
  }
  Source source =
      is_template ? runtime.render(request.template_name, values) : read_source(request.source);
  if (!is_template) source.entry = request.entry;
  add_flags_and_defines(source, request);
  return action(source);
}

Compiled compile(Runtime& runtime, const Request& request) {
  if (!request.file.empty()) check_writable(request.file);
  Binary binary = with_kernel(runtime, request, [&](const auto&... kernel) {
    return cancellable(runtime, [&] { return runtime.compile(kernel...); });
  });
  if (!request.file.empty()) {
    OutputFiles files;
    files.add(request.file, binary.bytes);
    files.commit();
  }
  return {std::move(binary), request.file};
}

Explanation why(Runtime& runtime, const Request& request) {
  return with_kernel(runtime, request, [&](const auto&... kernel) {
    return cancellable(runtime, [&] { return runtime.why(kernel...); });
  });
}

Outcome prewarm(Runtime& runtime, const Request& request, Console& console) {
  const Plan plan = plan_of(request);
  const auto needs_target = [](const Plan::Item& item) {
    return item.targets.empty() && !std::holds_alternative<Plan::History>(item);
  };
  if (plan.targets.empty() && request.targets.empty() &&
      std::ranges::any_of(plan.items, needs_target)) {
    note_cpu_default(runtime, console);
  }
  return prewarm(runtime, request, plan, console);
}

// One broken template does not hide the others.
std::vector<TemplateInfo> list_templates(Runtime& runtime, Console& console) {
  std::vector<TemplateInfo> templates;
  for (const std::string& name : runtime.template_names()) {
    try {
      templates.push_back(runtime.describe(name));
      templates.back().name = name;
    } catch (const InputError& error) {
      console.say(fmt::format("warning: {}", error.what()));
    }
  }
  return templates;
}

// Most machines lack a device or some back end's compiler, so that alone is not a failure.
Outcome doctor(Runtime& runtime) {
  Diagnosis diagnosis{.backends = cancellable(runtime, [&] { return runtime.diagnose(); })};
  std::optional<Failure> failure;
  if (std::ranges::none_of(diagnosis.backends, [](const BackendStatus& backend) {
        return backend.toolchain_problem.empty();
      })) {
    failure = {"toolchain", "no back end has a working compiler"};
  }
  for (const BackendStatus& backend : diagnosis.backends) {
    const std::string& problem = backend.toolchain_problem;
    if (!problem.empty() && !problem.starts_with(core::kNotInstalled))
      failure = {"toolchain",
                 fmt::format("the compiler of the {} back end does not work", backend.name)};
  }
  try {
    diagnosis.target = runtime.target();
  } catch (const Error& error) {
    diagnosis.target_problem = error.what();
    failure = {"driver", error.what()};
  }
  try {
    diagnosis.store = runtime.store().stats();
  } catch (const Error& error) {
    diagnosis.store_problem = error.what();
    failure = {"store", error.what()};
  }
  diagnosis.remote = runtime.store().remote();
  if (diagnosis.remote && !diagnosis.remote->problem.empty()) {
    failure = {"store", fmt::format("the remote tier {}: {}", diagnosis.remote->address,
                                    diagnosis.remote->problem)};
  }
  return {std::move(diagnosis), failure};
}

void save_profile(const fs::path& file) {
  check_writable(file);
  OutputFiles files;
  files.add(file, virtual_gpu::profile_of_this_machine(Settings(RuntimeOptions())));
  files.commit();
}

Outcome verify(const Store& store) {
  const VerifyReport report = store.verify();
  if (report.problems.empty()) return {report};
  return {report, Failure{"store", "found " + count_text(report.problems.size(), "problem")}};
}

Outcome verdict_on(const Transferred& transferred) {
  const TransferReport& report = transferred.report;
  const bool took_none = report.entries + report.already_there == 0;
  if (report.refused > 0 && (took_none || !transferred.exported)) {
    return {transferred, Failure{"store", fmt::format("refused {} for lack of a trusted signature",
                                                      count_text(report.refused, "kernel"))}};
  }
  if (report.damaged > 0 && took_none) {
    return {transferred, Failure{"store", "no kernel could be read"}};
  }
  return {transferred};
}

Transferred import_from(const Store& store, const std::string& file) {
  if (std::error_code ignored; std::filesystem::is_directory(file, ignored))
    return {.report = store.import_sources(file), .file = file, .sources = true};
  return {store.import_bundle(file), file};
}

ExportOptions export_options(const Request& request) {
  ExportOptions options{.targets = request.targets};
  if (!request.plan.empty() || !request.model.config.empty()) options.plan = plan_of(request);
  return options;
}

Transferred push_or_pull(const Store& store, const Request& request, Console& console) {
  std::uint64_t shown = 0;
  const auto progress = [&](std::uint64_t done, std::uint64_t total) {
    constexpr std::uint64_t kLarge = 8 << 20;
    if (total < kLarge || std::exchange(shown, 100 * done / total) == 100 * done / total) return;
    console.show(static_cast<double>(done) / static_cast<double>(total),
                 fmt::format("{} of {}", bytes_text(done), bytes_text(total)));
  };
  const bool pushes = request.command == Command::cache_push;
  const TransferReport report = pushes ? store.push(request.file, export_options(request), progress)
                                       : store.pull(request.file, progress);
  console.erase_bar();
  // A URL's query may be a signature.
  return {report, request.file.substr(0, request.file.find('?')), pushes};
}

}  // namespace

Outcome execute(const Request& request, Console& console) {
  // These work whatever the settings are.
  if (request.command == Command::help) return {Help{request.help}};
  if (request.command == Command::version) return {Version{std::string(version())}};
  if (request.command == Command::keygen) {
    const std::string file = request.file.empty() ? "stoker.key" : request.file;
    return {NewKeys{write_new_keys(file), file}};
  }

  Runtime runtime(runtime_options(request, console));
  switch (request.command) {
    case Command::run:
      note_cpu_default(runtime, console);
      return {run_kernel(runtime, request)};
    case Command::render:
      note_cpu_default(runtime, console);
      return {runtime.render(request.template_name, borrow(request.values))};
    case Command::compile:
      note_cpu_default(runtime, console);
      return {compile(runtime, request)};
    case Command::why:
      note_cpu_default(runtime, console);
      return {why(runtime, request)};
    case Command::prewarm:
      return prewarm(runtime, request, console);
    case Command::tune:
      return tune(runtime, request, console);
    case Command::check:
      return check_kernels(runtime, request, console);
    case Command::draft:
      return {draft_template(runtime, request)};
    case Command::templates:
      if (request.template_name.empty()) return {list_templates(runtime, console)};
      return {runtime.describe(request.template_name)};
    case Command::env:
      return {runtime.settings()};
    case Command::doctor:
      if (!request.file.empty()) save_profile(request.file);
      return doctor(runtime);
    case Command::cache_ls:
      return {runtime.store().list()};
    case Command::cache_show:
      return {runtime.store().show(request.key)};
    case Command::cache_stats:
      return {runtime.store().stats()};
    case Command::cache_verify:
      return verify(runtime.store());
    case Command::cache_gc:
      return {runtime.store().collect_garbage()};
    case Command::cache_clear:
      return {runtime.store().clear()};
    case Command::cache_export:
      return verdict_on({runtime.store().export_bundle(request.file, export_options(request)),
                         request.file, true});
    case Command::cache_push:
    case Command::cache_pull:
      return verdict_on(push_or_pull(runtime.store(), request, console));
    case Command::cache_import:
      return verdict_on(import_from(runtime.store(), request.file));
    case Command::none:
    case Command::help:
    case Command::version:
    case Command::keygen:
    case Command::exec:
      break;
  }
  throw UsageError("expected a command");
}

}  // namespace stoker::cli
