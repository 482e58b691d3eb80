#include "tools/cli/check/json.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/runtime.hpp>

#include "base/text.hpp"
#include "tools/cli/check/output.hpp"

namespace stoker::cli {
namespace {

using check::Finding;
using check::KernelReport;
using check::Place;
using check::Severity;

template <typename Items, typename Convert>
JsonValue each(const Items& items, const Convert& convert) {
  JsonValue array = JsonValue::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

JsonValue at(const Place& place, const JsonValue& more) {
  JsonValue object = {
      {"file", shown_path(place.file)}, {"line", place.line}, {"column", place.column}};
  object.update(more);
  return object;
}

JsonValue diagnostic(const CheckResult::Shared& shared) {
  constexpr const char* kSeverities[] = {"error", "warning", "not_checked"};
  const Finding& finding = *shared.finding;
  return at(finding.place, {{"severity", kSeverities[static_cast<int>(finding.severity)]},
                            {"rule", info_of(finding.rule).name},
                            {"message", finding.message},
                            {"notes", each(finding.notes,
                                           [](const check::Note& note) {
                                             return at(note.place, {{"message", note.message}});
                                           })},
                            {"kernels", each(shared.kernels, [](const KernelReport* kernel) {
                               return JsonValue{{"name", kernel->name}, {"target", kernel->target}};
                             })}});
}

JsonValue memory(const check::Fill& fill) {
  const auto buffer = [](const check::Buffer& one) {
    return at(one.place, {{"name", one.name},
                          {"count", one.count},
                          {"bytes", one.bytes == 0 ? JsonValue() : JsonValue(one.bytes)}});
  };
  return {{"memory", name_of(fill.memory)},
          {"used", fill.used},
          {"capacity", fill.capacity},
          {"exact", fill.is_exact},
          {"buffers", each(fill.buffers, buffer)}};
}

JsonValue kernel_fields(const KernelReport& kernel) {
  const auto parameter = [](const check::Parameter& one) {
    return JsonValue{{"name", one.name}, {"type", one.type.spelling}, {"bytes", one.type.bytes}};
  };
  const auto move = [](const check::Move& one) {
    return at(one.place, {{"from", name_of(one.from)},
                          {"to", name_of(one.to)},
                          {"source", one.source},
                          {"destination", one.destination},
                          {"call", one.call},
                          {"pipe", one.pipe.empty() ? JsonValue() : JsonValue(one.pipe)}});
  };
  return {{"name", kernel.name},
          {"target", kernel.target},
          {"errors", std::ranges::count(kernel.findings, Severity::error, &Finding::severity)},
          {"parameters", each(kernel.signature.parameters, parameter)},
          {"static_shared_bytes", static_bytes(kernel.signature.shared)},
          {"cube_cores", kernel.flow.cube_cores},
          {"vector_cores", kernel.flow.vector_cores},
          {"memories", each(kernel.flow.fills, memory)},
          {"moves", each(kernel.flow.moves, move)}};
}

std::string uri_of(const std::string& file) {
  const std::string path = shown_path(file);
  std::string uri = path.starts_with('/') ? "file://" : "";
  for (const char c : path) {
    const bool is_plain = is_identifier_char(c) || c == '/' || c == '.' || c == '-';
    uri += is_plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return uri;
}

// In SARIF a brace starts a placeholder, and "[words](target)" is a link.
JsonValue sarif_message(const std::string& text) {
  return {{"text", replace_all(replace_all(replace_all(text, "{", "{{"), "}", "}}"), "](", "] (")}};
}

JsonValue sarif_location(const Place& place) {
  JsonValue where = {{"artifactLocation", {{"uri", uri_of(place.file)}}}};
  const auto characters = [&](std::size_t bytes) {
    return std::ranges::count_if(place.text.substr(0, bytes),
                                 [](char c) { return (c & 0xc0) != 0x80; });
  };
  if (place.line != 0) {
    where["region"] = {{"startLine", place.line},
                       {"startColumn", characters(place.column - 1) + 1},
                       {"endColumn", characters(place.column - 1 + place.length) + 1}};
  }
  return {{"physicalLocation", where}};
}

JsonValue sarif_result(const CheckResult::Shared& shared) {
  constexpr const char* kLevels[] = {"error", "warning", "note"};
  const Finding& finding = *shared.finding;
  const KernelReport& kernel = *shared.kernels.front();
  JsonValue related = JsonValue::array();
  for (const check::Note& note : finding.notes) {
    if (note.place.file.empty()) continue;
    JsonValue location = sarif_location(note.place);
    location["id"] = related.size();
    location["message"] = sarif_message(note.message);
    related.push_back(std::move(location));
  }
  const std::string text = fmt::format(
      "{}{} (in {} for {})", finding.severity == Severity::unchecked ? "not checked: " : "",
      finding.message, kernel.name, kernel.target);
  return {{"ruleId", info_of(finding.rule).name},
          {"ruleIndex", static_cast<int>(finding.rule)},
          {"level", kLevels[static_cast<int>(finding.severity)]},
          {"message", sarif_message(text)},
          {"locations", JsonValue::array({sarif_location(finding.place)})},
          {"relatedLocations", related}};
}

}  // namespace

std::string check_json(const CheckResult& result) {
  const auto skipped = [](const auto& one) {
    return JsonValue{{"target", one.first}, {"reason", one.second}};
  };
  return json_text({{"errors", result.count(Severity::error)},
                    {"warnings", result.count(Severity::warning)},
                    {"not_checked", result.count(Severity::unchecked)},
                    {"diagnostics", each(result.distinct_findings(), diagnostic)},
                    {"kernels", each(result.kernels, kernel_fields)},
                    {"skipped", each(result.skipped, skipped)}});
}

std::string sarif_text(const CheckResult& result) {
  const auto rule = [](const check::RuleInfo& one) {
    return JsonValue{{"id", one.name}, {"shortDescription", {{"text", one.summary}}}};
  };
  const JsonValue driver = {
      {"name", "stoker check"}, {"version", version()}, {"rules", each(check::kRules, rule)}};
  const JsonValue run = {{"tool", {{"driver", driver}}},
                         {"columnKind", "unicodeCodePoints"},
                         {"results", each(result.distinct_findings(), sarif_result)}};
  return json_text({{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                    {"version", "2.1.0"},
                    {"runs", JsonValue::array({run})}},
                   2) +
         "\n";
}

}  // namespace stoker::cli
