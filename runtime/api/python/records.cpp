#include "runtime/api/python/records.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace stoker::python {
namespace {

// The fields are in the order of the dataclass.
template <typename... Fields>
nb::object record(const char* type, const Fields&... fields) {
  return package_attribute("records", type)(to_python(fields)...);
}

template <typename Pairs>
nb::object to_dict(const Pairs& pairs) {
  nb::dict dict;
  for (const auto& [name, value] : pairs) dict[to_python(name)] = to_python(value);
  return dict;
}

}  // namespace

Source source_from_python(nb::handle source) {
  const nb::object fields = package_attribute("_interop", "source_fields")(source);
  const auto text = [&](const char* name) { return nb::cast<std::string>(fields[name]); };
  const auto list = [&](const char* name) {
    return nb::cast<std::vector<std::string>>(fields[name]);
  };
  return {.text = text("text"),
          .entry = text("entry"),
          .flags = list("flags"),
          .defines = nb::cast<TextValues>(fields["defines"]),
          .include_dirs = list("include_dirs"),
          .link_flags = list("link_flags"),
          .signature = text("signature"),
          .post_hook = text("post_hook"),
          .name = text("name")};
}

nb::object to_python(const TextValues& values) { return to_dict(values); }
nb::object to_python(const Facts& facts) { return to_dict(facts); }
nb::object to_python(const Dim3& extent) { return nb::make_tuple(extent.x, extent.y, extent.z); }

nb::object to_python(Access access) {
  constexpr std::array kWords = {"in", "out", "inout", "workspace"};
  return nb::str(kWords[static_cast<int>(access)]);
}

nb::object to_python(const BackendStatus& status) {
  return record("BackendStatus", status.name, status.toolchain, status.toolchain_problem,
                status.driver, status.driver_problem, status.devices);
}

nb::object to_python(const Binary& binary) {
  return record("Binary", binary.key, binary.target, binary.was_compiled, binary.symbol,
                nb::bytes(binary.bytes.data(), binary.bytes.size()), binary.kernels, binary.log);
}

nb::object to_python(const CallLayout& layout) {
  return record("CallLayout", layout.values, layout.tensors);
}

nb::object to_python(const CallLayout::TensorSpec& tensor) {
  return record("TensorSpec", tensor.name, std::string(name_of(tensor.dtype)),
                nb::tuple(to_python(tensor.shape)), tensor.access);
}

nb::object to_python(const DeviceInfo& device) {
  return record("DeviceInfo", device.ordinal, device.name, device.target, device.facts,
                device.is_cpu);
}

nb::object to_python(const Explanation& explanation) {
  return record("Explanation", explanation.key, explanation.hit, explanation.reasons);
}

nb::object to_python(const Fit& fit) {
  return record("Fit", fit.target, fit.toolchain, fit.driver, fit.can_compile, fit.can_run,
                fit.on_cpu, fit.problems);
}

nb::object to_python(const KernelInfo& kernel) {
  return record("KernelInfo", kernel.symbol, kernel.parameter_sizes, kernel.registers,
                kernel.spills, kernel.local_bytes, kernel.static_shared_bytes, kernel.max_threads,
                kernel.cluster);
}

nb::object to_python(const Miss& miss) {
  return record("Miss", miss.kernel, miss.template_name, miss.values, miss.key, miss.target,
                miss.reason);
}

nb::object to_python(const PrewarmProgress& progress) {
  return record("PrewarmProgress", progress.distinct, progress.cached, progress.compiled,
                progress.failed, progress.fraction);
}

nb::object to_python(const PrewarmReport& report) {
  return record("PrewarmReport", report.requested, report.distinct, report.cached, report.compiled,
                report.batches, report.alone, report.loaded, report.failures, report.missing,
                report.spills, report.skipped);
}

nb::object to_python(const PrewarmReport::Failure& failure) {
  return record("Failure", failure.kernel, failure.target, failure.message);
}

nb::object to_python(const PrewarmReport::Spill& spill) {
  return record("Spill", spill.kernel, spill.target, spill.spills, spill.local_bytes);
}

nb::object to_python(const RemovalReport& report) {
  return record("RemovalReport", report.entries, report.bytes);
}

nb::object to_python(const SettingInfo& setting) {
  return record("SettingInfo", setting.name, setting.value, setting.origin, setting.help);
}

nb::object to_python(const Source& source) {
  return record("Source", source.text, source.entry, source.flags, source.defines,
                source.include_dirs, source.link_flags, source.signature, source.post_hook,
                source.name);
}

nb::object to_python(const StoreStats& stats) {
  return record("StoreStats", stats.entries, stats.bytes, stats.binary_bytes, stats.max_bytes,
                stats.layers);
}

nb::object to_python(const StoreStats::Layer& layer) {
  return record("StoreLayer", layer.path, layer.kind, layer.entries, layer.bytes);
}

nb::object to_python(const StoredDetails& details) {
  return record("StoredDetails", details.summary, details.template_name, details.values,
                details.source, details.environment, details.toolchain, details.headers,
                details.kernels, details.log, details.versions);
}

nb::object to_python(const RemoteStatus& status) {
  return record("RemoteStatus", status.address, status.problem, status.writable,
                status.round_trip_seconds, status.server, status.bytes, status.max_bytes);
}

nb::object to_python(const StoredKernel& kernel) {
  return record("StoredKernel", kernel.key, kernel.name, kernel.target, kernel.symbol, kernel.bytes,
                kernel.created, kernel.used);
}

nb::object to_python(const TemplateInfo& info) {
  constexpr std::array kKinds = {"tensor", "scalar", "struct"};
  const nb::object args = nb::dict();
  for (const TemplateInfo::Arg& arg : info.args) {
    args[to_python(arg.name)] = record(
        "ArgumentInfo", arg.description, std::string(kKinds[static_cast<int>(arg.kind)]),
        arg.access, arg.dtype, arg.shape, arg.condition, arg.is_implied, arg.size, arg.align);
  }
  return record("TemplateInfo", info.name, info.description, info.folder, info.sections,
                to_dict(info.params), to_dict(info.dims), args, info.example);
}

nb::object to_python(const TransferReport& report) {
  return record("TransferReport", report.entries, report.already_there, report.damaged,
                report.bytes, report.refused);
}

nb::object to_python(const Timing& timing) {
  return record("Timing", timing.seconds, timing.spread, timing.runs);
}

nb::object to_python(const TuneCandidate& candidate) {
  return record("TuneCandidate", candidate.values, candidate.problem, candidate.seconds,
                candidate.spread, candidate.is_default, candidate.is_resumed);
}

nb::object to_python(const TuneProgress& progress) {
  constexpr const char* kStages[] = {"compiling", "trying", "deciding"};
  return record("TuneProgress", std::string(kStages[static_cast<int>(progress.stage)]),
                progress.done, progress.total, progress.fraction, progress.candidate);
}

nb::object to_python(const TuneReport& report) {
  return record("TuneReport", report.tuning, report.candidates, report.compiled, report.batches,
                report.stored);
}

nb::object to_python(const Tuning& tuning) {
  return record("Tuning", tuning.template_name, tuning.device_model, tuning.target, tuning.shape,
                tuning.values, tuning.seconds, tuning.default_seconds, tuning.created);
}

nb::object to_python(const VerifyReport& report) {
  return record("VerifyReport", report.sound, report.problems);
}

}  // namespace stoker::python
