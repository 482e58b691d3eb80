#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.hpp"
#include "tools/cli/check/output.hpp"
#include "tools/cli/format.hpp"

namespace stoker::cli {
namespace {

using check::Finding;
using check::KernelReport;
using check::Place;
using check::Severity;
using check::with_commas;

constexpr const char* kSeverityWords[] = {"error", "warning", "not checked"};
constexpr std::size_t kListedKernels = 12;
constexpr std::size_t kWidestLine = 160;
constexpr std::uint64_t kBarWidth = 24;

bool continues_character(char c) { return (c & 0xc0) == 0x80; }

std::string place_text(const Place& place) {
  if (place.line == 0) return shown_path(place.file);
  return fmt::format("{}:{}:{}", shown_path(place.file), place.line, place.column);
}

// The line, and a caret below the place. A long line is cut around it.
std::string excerpt(const Place& place) {
  if (place.line == 0) return {};
  const std::size_t column = std::min<std::size_t>(place.column - 1, place.text.size());
  std::size_t first = column > kWidestLine ? column - kWidestLine / 2 : 0;
  while (first > 0 && continues_character(place.text[first])) --first;
  std::size_t end =
      std::min(place.text.size(), std::max(first + kWidestLine, column + place.length));
  while (end < place.text.size() && continues_character(place.text[end])) ++end;

  const std::string line = place.text.substr(first, end - first);
  std::string indent;
  for (const char c : line.substr(0, column - first)) {
    if (!continues_character(c)) indent += c == '\t' ? c : ' ';
  }
  return fmt::format("{:5} | {}\n      | {}^{}\n", place.line, line, indent,
                     std::string(std::max(place.length, 1U) - 1, '~'));
}

std::string finding_text(const Finding& finding) {
  std::string text =
      fmt::format("{}: {}: {} [{}]\n{}", place_text(finding.place),
                  kSeverityWords[static_cast<int>(finding.severity)], finding.message,
                  info_of(finding.rule).name, excerpt(finding.place));
  for (const check::Note& note : finding.notes) {
    if (note.place.file.empty()) continue;
    text +=
        fmt::format("{}: note: {}\n{}", place_text(note.place), note.message, excerpt(note.place));
  }
  return text;
}

std::string title_of(const KernelReport& kernel) { return kernel.name + " for " + kernel.target; }

std::string counts_text(std::size_t errors, std::size_t warnings, std::size_t unchecked) {
  std::string text = errors == 0 ? "no errors" : count_text(errors, "error");
  if (warnings > 0) text += ", " + count_text(warnings, "warning");
  return unchecked > 0 ? fmt::format("{}, {} not checked", text, unchecked) : text;
}

std::string line_of(const Place& place) {
  return fmt::format("{}:{}", fs::path(place.file).filename().string(), place.line);
}

std::string memories_text(const check::DataFlow& flow) {
  std::string text;
  for (const check::Fill& fill : flow.fills) {
    if (fill.buffers.empty()) continue;
    const std::uint64_t filled =
        std::min(kBarWidth, (fill.used * kBarWidth + fill.capacity - 1) / fill.capacity);
    text += fmt::format("    {:4}[{}{}] {}{} of {} bytes ({}%)\n", name_of(fill.memory),
                        std::string(filled, '#'), std::string(kBarWidth - filled, '.'),
                        fill.is_exact ? "" : "at least ", with_commas(fill.used),
                        with_commas(fill.capacity), fill.used * 100 / fill.capacity);
    Rows rows;
    for (const check::Buffer& buffer : fill.buffers) {
      const std::string bytes = buffer.bytes == 0 ? "known at run time" : with_commas(buffer.bytes);
      rows.push_back({buffer.name,
                      buffer.count > 1 ? fmt::format("{} x {}", buffer.count, bytes) : bytes,
                      line_of(buffer.place)});
    }
    text += table_text(rows, "          ");
  }
  return text;
}

std::string moves_text(const check::DataFlow& flow) {
  const auto end_of = [](ascend::Memory memory, const std::string& name) {
    return fmt::format("{}{}{}", name_of(memory), name.empty() ? "" : " ", name);
  };
  Rows rows;
  for (const check::Move& move : flow.moves) {
    rows.push_back({end_of(move.from, move.source), "->", end_of(move.to, move.destination),
                    move.pipe.empty() ? "no path" : move.pipe, move.call, line_of(move.place)});
  }
  return table_text(rows, "    ");
}

std::string section(const char* title, const std::string& body) {
  return body.empty() ? "" : fmt::format("  {}\n{}", title, body);
}

}  // namespace

auto CheckResult::distinct_findings() const -> std::vector<Shared> {
  std::vector<Shared> all;
  std::map<std::tuple<Place, std::string>, std::size_t> known;
  for (const KernelReport& kernel : kernels) {
    for (const Finding& finding : kernel.findings) {
      const auto [place, is_new] = known.try_emplace({finding.place, finding.message}, all.size());
      if (is_new) all.push_back({&finding});
      all[place->second].kernels.push_back(&kernel);
    }
  }
  return all;
}

std::size_t CheckResult::count(Severity severity) const {
  return std::ranges::count(distinct_findings(), severity,
                            [](const Shared& shared) { return shared.finding->severity; });
}

std::string shown_path(const std::string& file) {
  std::error_code ignored;
  const fs::path relative = fs::path(file).lexically_relative(fs::current_path(ignored));
  const bool is_below = !relative.empty() && *relative.begin() != ".." && !file.starts_with("/<");
  return is_below ? relative.string() : file;
}

std::string findings_text(const CheckResult& result) {
  std::string text;
  std::string last_heading;
  for (const auto& [finding, kernels] : result.distinct_findings()) {
    const std::string heading =
        fmt::format("In {}{}:\n", title_of(*kernels.front()),
                    kernels.size() > 1 ? fmt::format(", and {} more", kernels.size() - 1) : "");
    if (heading != std::exchange(last_heading, heading)) text += heading;
    text += finding_text(*finding);
  }
  return text.empty() ? text : text + "\n";
}

std::string summary_text(const CheckResult& result) {
  std::string text;
  for (const KernelReport& kernel : result.kernels) {
    if (result.kernels.size() > kListedKernels) break;
    const auto count = [&](Severity severity) {
      return std::ranges::count(kernel.findings, severity, &Finding::severity);
    };
    text += fmt::format(
        "{}: {}\n", title_of(kernel),
        counts_text(count(Severity::error), count(Severity::warning), count(Severity::unchecked)));
  }
  if (text.empty()) {
    text = fmt::format("{}: {}\n", count_text(result.kernels.size(), "kernel"),
                       counts_text(result.count(Severity::error), result.count(Severity::warning),
                                   result.count(Severity::unchecked)));
  }
  for (const auto& [target, reason] : result.skipped)
    text += fmt::format("skipped {}: {}\n", target, reason);
  return text;
}

std::string explanation_text(const KernelReport& kernel) {
  const check::Signature& signature = kernel.signature;
  const check::DataFlow& flow = kernel.flow;
  if (signature.name.empty()) return {};
  Rows parameters;
  for (const check::Parameter& parameter : signature.parameters)
    parameters.push_back(
        {parameter.name, parameter.type.spelling, count_text(parameter.type.bytes, "byte")});
  Rows shared;
  for (const check::SharedArray& array : signature.shared)
    shared.push_back({array.name,
                      array.bytes == 0 ? "dynamic" : with_commas(array.bytes) + " bytes",
                      line_of(array.place)});
  Rows block;
  if (flow.cube_cores > 0)
    block.push_back({count_text(flow.cube_cores, "cube core"), join(flow.cube_work, ", ")});
  if (flow.vector_cores > 0)
    block.push_back({count_text(flow.vector_cores, "vector core"), join(flow.vector_work, ", ")});
  if (signature.max_threads != 0)
    block.push_back({"at most " + count_text(signature.max_threads, "thread")});
  if (const auto [x, y, z] = signature.cluster; x != 0)
    block.push_back({fmt::format("in clusters of ({}, {}, {})", x, y, z)});

  return title_of(kernel) + "\n" + section("parameters", table_text(parameters, "    ")) +
         section("a block", table_text(block, "    ")) +
         section(flow.arch == 0 ? "shared memory" : "arrays in UB", table_text(shared, "    ")) +
         section("data flow", moves_text(flow)) + section("memories", memories_text(flow)) + "\n";
}

}  // namespace stoker::cli
