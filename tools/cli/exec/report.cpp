#include "tools/cli/exec/report.hpp"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "tools/cli/format.hpp"
#include "tools/cli/output_files.hpp"

namespace stoker::cli::exec {
namespace {

constexpr std::size_t kMostReasonsShown = 10;  // For each JIT. The JSON has them all.

void count(Tally& tally, const action::Event& event) {
  tally.seconds_spent += event.seconds_spent;
  tally.seconds_saved += event.seconds_saved;
  if (event.outcome == action::Outcome::hit) {
    ++tally.hits;
  } else if (event.outcome == action::Outcome::compiled) {
    ++tally.compiled;
  } else {
    ++(event.outcome == action::Outcome::refused ? tally.refused : tally.passed_on);
    Tally::Reason& reason = tally.reasons[{event.outcome, event.reason}];
    if (reason.calls++ == 0) reason.first = event.name;
  }
}

std::vector<std::string> row_of(const std::string& name, const Tally& tally) {
  return {name,
          std::to_string(tally.hits),
          std::to_string(tally.compiled),
          std::to_string(tally.passed_on),
          std::to_string(tally.refused),
          duration_text(tally.seconds_spent),
          duration_text(tally.seconds_saved)};
}

std::string reasons_text(const std::string& jit, const Tally& tally) {
  std::string text;
  std::size_t shown = 0;
  for (const auto& [why, reason] : tally.reasons) {
    if (shown++ == kMostReasonsShown) {
      text += fmt::format("  {}: and {}, which --report lists\n", one_line(jit),
                          count_text(tally.reasons.size() - kMostReasonsShown, "more reason"));
      break;
    }
    const std::string example =
        reason.first.empty()
            ? ""
            : fmt::format(" ({}{})", reason.calls > 1 ? "first: " : "", reason.first);
    text += one_line(fmt::format("  {}: {} {}{}: {}", jit, count_text(reason.calls, "call"),
                                 why.first == action::Outcome::refused ? "refused" : "passed on",
                                 example, why.second));
    text += '\n';
  }
  return text;
}

void add_counts(nlohmann::ordered_json& object, const Tally& tally) {
  const auto to_milliseconds = [](double seconds) { return std::round(seconds * 1000) / 1000; };
  object["hits"] = tally.hits;
  object["compiled"] = tally.compiled;
  object["passed_on"] = tally.passed_on;
  object["refused"] = tally.refused;
  object["seconds_spent"] = to_milliseconds(tally.seconds_spent);
  object["seconds_saved"] = to_milliseconds(tally.seconds_saved);
}

std::string list_text(std::string_view heading, const std::vector<std::string>& items) {
  std::string text = items.empty() ? "" : fmt::format("stoker: {}\n", heading);
  for (const std::string& item : items) text += "  " + one_line(item) + "\n";
  return text;
}

std::string findings_text(const std::optional<VirtualFindings>& findings) {
  if (!findings) return "";
  return list_text("gaps in the virtual GPU, which can make an engine choose other kernels",
                   findings->gaps) +
         list_text("the command's own warnings; check that a real start gives them too",
                   findings->warnings) +
         list_text("set aside, as they may hold false timings; --writable leaves a file in place",
                   findings->set_aside) +
         list_text("not in the store", findings->missing);
}

}  // namespace

Report summarize(const std::vector<action::Event>& events, int exit_status) {
  Report report;
  report.exit_status = exit_status;
  for (const action::Event& event : events) {
    count(report.total, event);
    count(report.jits[event.jit], event);
  }
  return report;
}

std::string to_text(const Report& report) {
  const std::string findings = findings_text(report.findings);
  if (report.jits.empty()) return "stoker: no JIT asked for a compile\n" + findings;
  Rows rows = {{"JIT", "hits", "compiled", "passed on", "refused", "spent", "saved"}};
  std::string reasons;
  for (const auto& [jit, tally] : report.jits) {
    rows.push_back(row_of(jit, tally));
    reasons += reasons_text(jit, tally);
  }
  if (report.jits.size() > 1) rows.push_back(row_of("total", report.total));
  return "stoker: what the JITs asked for\n" + table_text(rows, "  ") + reasons + findings;
}

void write_report(const fs::path& file, const Report& report) {
  nlohmann::ordered_json result;
  add_counts(result, report.total);
  result["exit_status"] = report.exit_status;
  result["jits"] = nlohmann::ordered_json::array();
  for (const auto& [jit, tally] : report.jits) {
    nlohmann::ordered_json item = {{"name", jit}};
    add_counts(item, tally);
    item["reasons"] = nlohmann::ordered_json::array();
    for (const auto& [why, reason] : tally.reasons) {
      item["reasons"].push_back(
          {{"outcome", why.first == action::Outcome::refused ? "refused" : "passed_on"},
           {"reason", why.second},
           {"calls", reason.calls},
           {"first", reason.first}});
    }
    result["jits"].push_back(std::move(item));
  }
  if (report.findings) {
    result["gaps"] = report.findings->gaps;
    result["warnings"] = report.findings->warnings;
    result["set_aside"] = report.findings->set_aside;
    result["missing"] = report.findings->missing;
  }
  OutputFiles files;
  files.add(file, result.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  files.commit();
}

}  // namespace stoker::cli::exec
