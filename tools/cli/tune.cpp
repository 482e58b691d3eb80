#include "tools/cli/tune.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "tools/cli/format.hpp"
#include "tools/cli/supervisor.hpp"
#include "tools/common/signals.hpp"

namespace stoker::cli {
namespace {

constexpr std::size_t kMostShapes = 10'000;

// "rows=1,64" stands for two shapes. Only numbers and dtypes are split, since a choice may be C++.
std::vector<TextValues> shapes_of(const TextValues& values) {
  std::vector<TextValues> shapes(1);
  for (const auto& [name, value] : values) {
    std::vector<std::string_view> pieces = split(value, ',');
    const auto is_plain = [](std::string_view piece) {
      return read_real(piece) || read_integer(piece) || read_boolean(piece) ||
             parse_dtype(trim(piece));
    };
    if (!std::ranges::all_of(pieces, is_plain)) pieces = {value};
    if (shapes.size() * pieces.size() > kMostShapes)
      throw InputError(fmt::format("over the limit of {} shapes", kMostShapes));
    for (const TextValues& shape : std::exchange(shapes, {})) {
      for (const std::string_view piece : pieces)
        shapes.emplace_back(shape).emplace_back(name, piece);
    }
  }
  return shapes;
}

// Winners are kept under a template's own name, and may outlive its directory.
std::string name_in_store(Runtime& runtime, const std::string& given) {
  try {
    return runtime.describe(given).name;
  } catch (const InputError&) {
    const std::vector<Tuning> tunings = runtime.store().tunings();
    if (std::ranges::count(tunings, given, &Tuning::template_name) == 0) throw;
    return given;
  }
}

std::vector<Tuning> list(Runtime& runtime, const Request& request) {
  std::vector<Tuning> tunings = runtime.store().tunings();
  const std::string name =
      request.template_name.empty() ? "" : name_in_store(runtime, request.template_name);
  std::erase_if(tunings, [&](const Tuning& tuning) {
    return (!name.empty() && tuning.template_name != name) ||
           (!request.targets.empty() && tuning.target != runtime.target());
  });
  return tunings;
}

std::string progress_text(const TuneProgress& progress, std::size_t shape, std::size_t shapes) {
  constexpr std::array kUnits = {"kernels compiled", "candidates tried", "final rounds"};
  return fmt::format("{}{}/{} {}",
                     shapes > 1 ? fmt::format("shape {}/{}, ", shape + 1, shapes) : "",
                     progress.done, progress.total, kUnits[static_cast<int>(progress.stage)]);
}

std::string kernel_time_text(double seconds) {
  if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.3f} ms", seconds * 1e3)
                         : fmt::format("{:.2f} us", seconds * 1e6);
}

std::string speedup_text(double seconds, double default_seconds) {
  return seconds > 0 ? fmt::format("{:.2f}x", default_seconds / seconds) : "";
}

// A compiler's log is long, so show only its first error.
std::string reason_text(std::string_view problem) {
  const std::vector<std::string_view> lines = split(problem, '\n');
  const auto error = std::find_if(lines.begin() + 1, lines.end(),
                                  [](std::string_view line) { return contains(line, "error"); });
  if (error == lines.end()) return std::string(lines.front());
  return fmt::format("{}: {}", problem.substr(0, problem.find(':')),
                     error->substr(error->find("error")));
}

std::string text(const TuneReport& report) {
  const Tuning& tuning = report.tuning;
  Rows rows(1);
  for (const auto& value : report.candidates.front().values) rows[0].push_back(value.first);
  rows[0].insert(rows[0].end(), {"TIME", "SPREAD", "SPEEDUP", ""});
  for (const TuneCandidate& candidate : report.candidates) {
    std::vector<std::string> notes;
    if (rows.size() == 1) notes.emplace_back("winner");
    if (candidate.is_default) notes.emplace_back("default");
    std::vector<std::string>& row = rows.emplace_back();
    for (const auto& value : candidate.values) row.push_back(value.second);
    if (candidate.problem.empty()) {
      row.insert(
          row.end(),
          {kernel_time_text(candidate.seconds), fmt::format("{:.1f}%", 100 * candidate.spread),
           speedup_text(candidate.seconds, tuning.default_seconds), join(notes, ", ")});
    } else {
      row.insert(row.end(), {"dropped", "", "", reason_text(candidate.problem)});
    }
  }

  std::string lines =
      fmt::format("{} {} on {} ({})\n{}", tuning.template_name, pairs_text(tuning.shape),
                  tuning.device_model, tuning.target, table_text(rows, "  "));
  if (const auto resumed = std::ranges::count_if(report.candidates, &TuneCandidate::is_resumed)) {
    lines += fmt::format("{} from an earlier run; pass --again to repeat the measurements\n",
                         count_text(resumed, "result"));
  }
  if (report.candidates.size() == 1)
    lines += "no candidate differs from the default on this target\n";
  if (!report.stored) return lines;
  return lines + fmt::format("kept {}\n",
                             tuning.values.empty() ? "the default" : pairs_text(tuning.values));
}

}  // namespace

Outcome tune(Runtime& runtime, const Request& request, Console& console) {
  if (request.list) return {list(runtime, request)};
  if (request.forget)
    return {
        Forgotten{runtime.store().forget_tunings(name_in_store(runtime, request.template_name))}};

  const std::vector<TextValues> shapes = shapes_of(request.values);
  Supervisor supervisor(runtime, console, request.timeout);
  if (request.targets.empty() && runtime.current_device().info().is_cpu)
    console.say("note: tuning on the CPU, which says nothing about a GPU or NPU");

  Tuned tuned;
  try {
    const CancelOnSignal guard(runtime);
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const auto on_progress = [&](const TuneProgress& progress) {
        supervisor.note(progress);
        console.show((i + progress.fraction) / shapes.size(),
                     progress_text(progress, i, shapes.size()));
      };
      const bool is_new = supervisor.begin_shape(i);
      tuned.shapes.push_back(runtime.tune(
          request.template_name, borrow(shapes[i]),
          {.device = request.device, .again = request.again && is_new, .progress = on_progress}));
      if (!tuned.shapes.back().stored)
        return {tuned, Failure{"store",
                               "the tuning result was not saved, because the store cannot be "
                               "written; check CACHE_DIR"}};
    }
  } catch (const DeviceLost&) {
    console.erase_bar();
    Supervisor::start_over();
  } catch (const Cancelled&) {
    return {tuned,
            Failure{"cancelled", "cancelled; to resume, run the same command without --again"}};
  }
  return {tuned};
}

std::string text(const Tuned& tuned) {
  std::vector<std::string> tables;
  tables.reserve(tuned.shapes.size());
  for (const TuneReport& report : tuned.shapes) tables.push_back(text(report));
  return join(tables, "\n");
}

std::string text(const std::vector<Tuning>& tunings) {
  Rows rows = {
      {"TEMPLATE", "DEVICE MODEL", "TARGET", "SHAPE", "WINNER", "TIME", "SPEEDUP", "TUNED"}};
  for (const Tuning& tuning : tunings) {
    rows.push_back(
        {tuning.template_name, tuning.device_model, tuning.target, pairs_text(tuning.shape),
         tuning.values.empty() ? "the default" : pairs_text(tuning.values),
         kernel_time_text(tuning.seconds), speedup_text(tuning.seconds, tuning.default_seconds),
         time_text(tuning.created)});
  }
  return tunings.empty() ? "nothing is tuned\n" : table_text(rows);
}

std::string text(const Forgotten& forgotten) {
  return fmt::format("forgot {}\n", count_text(forgotten.winners, "winner"));
}

}  // namespace stoker::cli
