#include <algorithm>

#include "base/ordered_json.hpp"
#include "runtime/api/records.hpp"
#include "tools/cli/result.hpp"

namespace stoker {

STOKER_RECORD(cli::Diagnosis, backends, target, target_problem, store, store_problem, remote);

}  // namespace stoker

namespace stoker::cli {
namespace {

using Json = nlohmann::ordered_json;

// A record's JSON has each of its fields under the field's own name, but for these three lists.
constexpr std::pair<std::string_view, std::string_view> kRenamed[] = {
    {"Source.text", "source"},
    {"Miss.template_name", "template"},
    {"Tuning.template_name", "template"},
    {"TuneCandidate.is_default", "default"},
    {"TuneCandidate.is_resumed", "resumed"},
    {"StoredDetails.template_name", "template"},
    {"StoredDetails.source", "recipe"},
    {"RemovalReport.entries", "removed"}};
constexpr std::string_view kLeftOut[] = {"Source.signature",       "Source.post_hook",
                                         "PrewarmReport.loaded",   "StoredDetails.summary",
                                         "StoredDetails.versions", "TuneReport.tuning"};
constexpr std::string_view kNullIfEmpty[] = {
    "Miss.template_name",          "StoredDetails.template_name",
    "TuneCandidate.problem",       "TemplateInfo.folder",
    "RemoteStatus.problem",        "RemoteStatus.server",
    "BackendStatus.toolchain",     "BackendStatus.toolchain_problem",
    "BackendStatus.driver",        "BackendStatus.driver_problem",
    "cli::Diagnosis.target",       "cli::Diagnosis.target_problem",
    "cli::Diagnosis.store_problem"};

void add_field(Json& object, std::string_view record, std::string_view field, Json value) {
  const std::string name = std::string(record).append(".").append(field);
  if (std::ranges::count(kLeftOut, name) > 0) return;
  if (value == Json("") && std::ranges::count(kNullIfEmpty, name) > 0) value = nullptr;
  for (const auto& [renamed, key] : kRenamed) {
    if (renamed == name) field = key;
  }
  object[std::string(field)] = std::move(value);
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json merged(Json first, const Json& second) {
  first.update(second);
  return first;
}

// The overloads of json() are members, so that each can call the others.
struct Writer {
  template <Listed Record>
  static Json fields(const Record& record) {
    Json object = Json::object();
    for_each_field<Record>([&](const char* name, auto get) {
      add_field(object, FieldList<Record>::kName, name, json(get(record)));
    });
    return object;
  }

  template <typename T>
  static Json json(const T& value) {
    if constexpr (Listed<T>) {
      return fields(value);
    } else {
      return value;
    }
  }

  template <typename T>
  static Json json(const std::vector<T>& items) {
    Json array = Json::array();
    for (const T& item : items) array.push_back(json(item));
    return array;
  }

  template <typename T>
  static Json json(const std::optional<T>& item) {
    return item ? json(*item) : Json();
  }

  static Json json(const TextValues& values) { return object_of(values); }
  static Json json(const Dim3& extent) { return {extent.x, extent.y, extent.z}; }
  static Json json(std::monostate) { return Json::object(); }
  static Json json(const Composed& composed) { return Json::parse(composed.json); }
  static Json json(const Help& help) { return {{"help", help.text}}; }
  static Json json(const Version& version) { return {{"version", version.number}}; }
  static Json json(const EmittedPlan& plan) { return {{"plan", Json::parse(plan.json)}}; }
  static Json json(const Tuned& tuned) { return {{"tunings", json(tuned.shapes)}}; }
  static Json json(const Forgotten& forgotten) { return {{"forgotten", forgotten.winners}}; }

  static Json json(const OutputSummary& output) {
    return {{"name", output.tensor.name},
            {"dtype", name_of(output.tensor.dtype)},
            {"shape", output.tensor.shape},
            {"file", text_or_null(output.file)},
            {"first", output.first},
            {"min", output.min},
            {"max", output.max},
            {"mean", output.mean},
            {"not_finite", output.not_finite}};
  }

  static Json json(const Ran& ran) {
    return {{"template", ran.template_name},
            {"values", json(ran.values)},
            {"target", ran.device.target},
            {"device", json(ran.device)},
            {"key", ran.key},
            {"status", status_word(ran.was_compiled)},
            {"fallback", ran.is_fallback},
            {"outputs", json(ran.outputs)}};
  }

  static Json json(const Compiled& compiled) {
    const Binary& binary = compiled.binary;
    return {{"key", binary.key},
            {"status", status_word(binary.was_compiled)},
            {"symbol", binary.symbol},
            {"bytes", binary.bytes.size()},
            {"target", binary.target},
            {"file", text_or_null(compiled.file)},
            {"kernels", json(binary.kernels)},
            {"log", binary.log}};
  }

  static Json json(const Prewarmed& prewarmed) {
    return merged(fields(prewarmed.report),
                  {{"failed", prewarmed.report.failures.size()}, {"seconds", prewarmed.seconds}});
  }

  static Json json(const Explanation& why) {
    return merged(fields(why), {{"status", why.hit ? "hit" : "miss"}});
  }

  static Json json(const TuneCandidate& candidate) {
    Json object = fields(candidate);
    if (!candidate.problem.empty()) object["seconds"] = object["spread"] = nullptr;
    return object;
  }

  static Json json(const TuneReport& report) {
    Json object = fields(report.tuning);
    object["winner"] = json(report.candidates.front().values);
    return merged(object, fields(report));
  }

  static Json json(const TemplateInfo::Arg& arg) {
    return {{"name", arg.name}, {"description", arg.description}};
  }

  static Json json(const NewKeys& keys) {
    return {{"public_key", keys.public_key},
            {"secret_key_file", keys.file},
            {"public_key_file", keys.file + ".pub"}};
  }

  static Json json(const StoredDetails& details) {
    Json object = merged(fields(details.summary), fields(details));
    object["headers"] = details.headers;  // Pairs, since two directories may have the same name.
    return object;
  }

  static Json json(const Transferred& transferred) {
    return merged({{"file", transferred.file}}, fields(transferred.report));
  }

  // A command's result is an object, so one that is a list goes under a key.
  static Json result(const auto& value) { return json(value); }
  static Json result(const std::vector<Tuning>& all) { return {{"tunings", json(all)}}; }
  static Json result(const std::vector<TemplateInfo>& all) { return {{"templates", json(all)}}; }
  static Json result(const std::vector<SettingInfo>& all) { return {{"settings", json(all)}}; }
  static Json result(const std::vector<StoredKernel>& all) { return {{"entries", json(all)}}; }
  static Json result(const std::vector<StoredDetails>& all) { return {{"entries", json(all)}}; }
};

// The fields that a script may read without first looking at "ok".
Json promised_fields(Command command) {
  switch (command) {
    case Command::compile:
      return {{"key", nullptr}, {"status", "failed"}, {"symbol", nullptr}, {"bytes", 0}};
    case Command::prewarm:
      return Writer::json(Prewarmed{});
    case Command::tune:
      return Writer::json(Tuned{});
    case Command::check:
      return {{"diagnostics", Json::array()}, {"kernels", Json::array()}};
    case Command::cache_stats:
      return {{"entries", nullptr}, {"bytes", nullptr}};
    default:
      return Json::object();
  }
}

}  // namespace

std::string to_json(Command command, const Outcome& outcome) {
  Json object = {{"ok", !outcome.failure}};
  if (outcome.failure) {
    object["error"] = outcome.failure->message;
    object["error_kind"] = outcome.failure->kind;
  }
  object.update(promised_fields(command));
  object.update(
      std::visit([](const auto& result) { return Writer::result(result); }, outcome.result));
  return object.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace stoker::cli
