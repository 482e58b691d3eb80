#include <nlohmann/json.hpp>

#include "tools/cli/result.hpp"

namespace stoker::cli {
namespace {

using Json = nlohmann::ordered_json;

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

// Every overload of fields() gives an object. They are members so that each sees the others.
struct Writer {
  template <typename T>
  static Json each(const std::vector<T>& items) {
    Json array = Json::array();
    for (const T& item : items) array.push_back(fields(item));
    return array;
  }

  static Json fields(const TextValues& values) {
    Json object = Json::object();
    for (const auto& [name, value] : values) object[name] = value;
    return object;
  }

  static Json fields(std::monostate) { return Json::object(); }
  static Json fields(const Composed& composed) { return Json::parse(composed.json); }
  static Json fields(const Help& help) { return {{"help", help.text}}; }
  static Json fields(const Version& version) { return {{"version", version.number}}; }

  static Json fields(const DeviceInfo& device) {
    return {{"ordinal", device.ordinal},
            {"name", device.name},
            {"target", device.target},
            {"is_cpu", device.is_cpu},
            {"facts", device.facts}};
  }

  static Json fields(const OutputSummary& output) {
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

  static Json fields(const Ran& ran) {
    return {{"template", ran.template_name},
            {"values", fields(ran.values)},
            {"target", ran.device.target},
            {"device", fields(ran.device)},
            {"key", ran.key},
            {"status", status_word(ran.was_compiled)},
            {"fallback", ran.is_fallback},
            {"outputs", each(ran.outputs)}};
  }

  static Json fields(const Source& source) {
    return {{"name", source.name},
            {"source", source.text},
            {"entry", source.entry},
            {"flags", source.flags},
            {"defines", fields(source.defines)},
            {"include_dirs", source.include_dirs},
            {"link_flags", source.link_flags}};
  }

  static Json fields(const KernelInfo& kernel) {
    const auto& cluster = kernel.cluster;
    return {{"symbol", kernel.symbol},
            {"parameter_sizes", kernel.parameter_sizes ? Json(*kernel.parameter_sizes) : Json()},
            {"registers", kernel.registers},
            {"spills", kernel.spills},
            {"local_bytes", kernel.local_bytes},
            {"static_shared_bytes", kernel.static_shared_bytes},
            {"max_threads", kernel.max_threads},
            {"cluster", cluster ? Json::array({cluster->x, cluster->y, cluster->z}) : Json()}};
  }

  static Json fields(const Compiled& compiled) {
    const Binary& binary = compiled.binary;
    return {{"key", binary.key},
            {"status", status_word(binary.was_compiled)},
            {"symbol", binary.symbol},
            {"bytes", binary.bytes.size()},
            {"target", binary.target},
            {"file", text_or_null(compiled.file)},
            {"kernels", each(binary.kernels)},
            {"log", binary.log}};
  }

  static Json fields(const PrewarmReport::Failure& failure) {
    return {{"kernel", failure.kernel}, {"target", failure.target}, {"message", failure.message}};
  }

  static Json fields(const PrewarmReport::Spill& spill) {
    return {{"kernel", spill.kernel},
            {"target", spill.target},
            {"spills", spill.spills},
            {"local_bytes", spill.local_bytes}};
  }

  static Json fields(const Miss& miss) {
    return {{"kernel", miss.kernel},
            {"target", miss.target},
            {"key", miss.key},
            {"template", text_or_null(miss.template_name)},
            {"values", fields(miss.values)},
            {"reason", miss.reason}};
  }

  static Json fields(const EmittedPlan& plan) { return {{"plan", Json::parse(plan.json)}}; }

  static Json fields(const Prewarmed& prewarmed) {
    const PrewarmReport& report = prewarmed.report;
    return {{"requested", report.requested},
            {"distinct", report.distinct},
            {"cached", report.cached},
            {"compiled", report.compiled},
            {"failed", report.failures.size()},
            {"failures", each(report.failures)},
            {"missing", each(report.missing)},
            {"spills", each(report.spills)},
            {"skipped", each(report.skipped)},
            {"batches", report.batches},
            {"alone", report.alone},
            {"seconds", prewarmed.seconds}};
  }

  static Json fields(const Explanation& why) {
    return {{"key", why.key},
            {"status", why.hit ? "hit" : "miss"},
            {"hit", why.hit},
            {"reasons", why.reasons}};
  }

  static Json fields(const Tuning& tuning) {
    return {{"template", tuning.template_name},
            {"device_model", tuning.device_model},
            {"target", tuning.target},
            {"shape", fields(tuning.shape)},
            {"values", fields(tuning.values)},
            {"seconds", tuning.seconds},
            {"default_seconds", tuning.default_seconds},
            {"created", tuning.created}};
  }

  static Json fields(const TuneCandidate& candidate) {
    const bool is_timed = candidate.problem.empty();
    return {{"values", fields(candidate.values)},
            {"problem", text_or_null(candidate.problem)},
            {"seconds", is_timed ? Json(candidate.seconds) : Json()},
            {"spread", is_timed ? Json(candidate.spread) : Json()},
            {"default", candidate.is_default},
            {"resumed", candidate.is_resumed}};
  }

  static Json fields(const TuneReport& report) {
    Json object = fields(report.tuning);
    object.update({{"winner", fields(report.candidates.front().values)},
                   {"stored", report.stored},
                   {"compiled", report.compiled},
                   {"batches", report.batches},
                   {"candidates", each(report.candidates)}});
    return object;
  }

  static Json fields(const Tuned& tuned) { return {{"tunings", each(tuned.shapes)}}; }
  static Json fields(const std::vector<Tuning>& all) { return {{"tunings", each(all)}}; }
  static Json fields(const Forgotten& forgotten) { return {{"forgotten", forgotten.winners}}; }

  static Json fields(const TemplateInfo::Field& field) {
    return {{"name", field.name}, {"description", field.description}};
  }

  static Json fields(const TemplateInfo::Arg& arg) {
    return {{"name", arg.name}, {"description", arg.description}};
  }

  static Json fields(const TemplateInfo& info) {
    return {{"name", info.name},
            {"description", info.description},
            {"folder", text_or_null(info.folder)},
            {"sections", info.sections},
            {"params", each(info.params)},
            {"dims", each(info.dims)},
            {"args", each(info.args)},
            {"example", fields(info.example)}};
  }

  static Json fields(const SettingInfo& setting) {
    return {{"name", setting.name},
            {"value", setting.value},
            {"origin", setting.origin},
            {"help", setting.help}};
  }

  static Json fields(const BackendStatus& backend) {
    return {{"name", backend.name},
            {"toolchain", text_or_null(backend.toolchain)},
            {"toolchain_problem", text_or_null(backend.toolchain_problem)},
            {"driver", text_or_null(backend.driver)},
            {"driver_problem", text_or_null(backend.driver_problem)},
            {"devices", each(backend.devices)}};
  }

  static Json fields(const RemoteStatus& remote) {
    return {{"address", remote.address},
            {"problem", text_or_null(remote.problem)},
            {"writable", remote.writable},
            {"round_trip_seconds", remote.round_trip_seconds},
            {"server", text_or_null(remote.server)},
            {"bytes", remote.bytes},
            {"max_bytes", remote.max_bytes}};
  }

  static Json fields(const NewKeys& keys) {
    return {{"public_key", keys.public_key},
            {"secret_key_file", keys.file},
            {"public_key_file", keys.file + ".pub"}};
  }

  static Json fields(const Diagnosis& diagnosis) {
    return {{"backends", each(diagnosis.backends)},
            {"target", text_or_null(diagnosis.target)},
            {"target_problem", text_or_null(diagnosis.target_problem)},
            {"store", fields(diagnosis.store)},
            {"store_problem", text_or_null(diagnosis.store_problem)},
            {"remote", diagnosis.remote ? fields(*diagnosis.remote) : Json()}};
  }

  static Json fields(const StoredKernel& kernel) {
    return {{"key", kernel.key},       {"name", kernel.name},   {"target", kernel.target},
            {"symbol", kernel.symbol}, {"bytes", kernel.bytes}, {"created", kernel.created},
            {"used", kernel.used}};
  }

  static Json fields(const StoredDetails& details) {
    Json object = fields(details.summary);
    object.update({{"template", text_or_null(details.template_name)},
                   {"values", fields(details.values)},
                   {"recipe", fields(details.source)},
                   {"environment", fields(details.environment)},
                   {"toolchain", details.toolchain},
                   {"headers", details.headers},
                   {"kernels", each(details.kernels)},
                   {"log", details.log}});
    return object;
  }

  static Json fields(const StoreStats::Layer& layer) {
    return {{"path", layer.path},
            {"kind", layer.kind},
            {"entries", layer.entries},
            {"bytes", layer.bytes}};
  }

  static Json fields(const StoreStats& stats) {
    return {{"entries", stats.entries},
            {"bytes", stats.bytes},
            {"binary_bytes", stats.binary_bytes},
            {"max_bytes", stats.max_bytes},
            {"layers", each(stats.layers)}};
  }

  static Json fields(const VerifyReport& report) {
    return {{"sound", report.sound}, {"problems", report.problems}};
  }

  static Json fields(const RemovalReport& report) {
    return {{"removed", report.entries}, {"bytes", report.bytes}};
  }

  static Json fields(const Transferred& transferred) {
    const TransferReport& report = transferred.report;
    return {{"file", transferred.file},
            {"entries", report.entries},
            {"already_there", report.already_there},
            {"damaged", report.damaged},
            {"refused", report.refused},
            {"bytes", report.bytes}};
  }

  static Json fields(const std::vector<TemplateInfo>& all) { return {{"templates", each(all)}}; }
  static Json fields(const std::vector<SettingInfo>& all) { return {{"settings", each(all)}}; }
  static Json fields(const std::vector<StoredKernel>& all) { return {{"entries", each(all)}}; }
  static Json fields(const std::vector<StoredDetails>& all) { return {{"entries", each(all)}}; }
};

// The fields that a script may read without first looking at "ok".
Json promised_fields(Command command) {
  switch (command) {
    case Command::compile:
      return {{"key", nullptr}, {"status", "failed"}, {"symbol", nullptr}, {"bytes", 0}};
    case Command::prewarm:
      return Writer::fields(Prewarmed{});
    case Command::tune:
      return Writer::fields(Tuned{});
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
      std::visit([](const auto& result) { return Writer::fields(result); }, outcome.result));
  return object.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace stoker::cli
