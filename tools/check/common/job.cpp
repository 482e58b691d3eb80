#include "tools/check/common/job.hpp"

#include <nlohmann/json.hpp>

#include <stoker/error.hpp>

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& item) {
    out = item ? json(*item) : json();
  }
  static void from_json(const json& in, std::optional<T>& item) {
    if (!in.is_null()) item = in.get<T>();
  }
};

#define FIELDS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE

namespace stoker {

FIELDS(Source, text, entry, flags, include_dirs)
FIELDS(KernelOutline::Arg, name, kind, access, dtype, size, value)
FIELDS(KernelOutline::Size, value, varies)
FIELDS(KernelOutline::Launch, grid, block, cluster, shared_bytes)
FIELDS(KernelOutline, name, target, section, facts, source, manifest, step, args, launches)

namespace check {

FIELDS(Place, file, line, column, length, text)
FIELDS(Note, place, message)
FIELDS(Finding, severity, rule, place, message, notes)
FIELDS(Buffer, name, address, count, bytes, place)
FIELDS(Fill, memory, capacity, used, is_exact, buffers)
FIELDS(Move, from, to, source, destination, call, pipe, place)
FIELDS(DataFlow, arch, cube_cores, vector_cores, fills, moves, vector_work, cube_work)
FIELDS(TypeShape, spelling, kind, bytes, is_const, element, lanes, depends_on)
FIELDS(Parameter, name, type, place)
FIELDS(TemplateParameter, name, kind, choices, has_default, default_value)
FIELDS(SharedArray, name, bytes, alignment, place)
FIELDS(Signature, name, place, is_pattern, template_parameters, parameters, max_threads,
       max_threads_parameter, max_cluster_blocks, block, cluster, shared, cores)
FIELDS(KernelReport, name, target, signature, flow, findings)
FIELDS(Job, kernels, headers, file, arguments, lists_kernels)

namespace {

// Raise the last number when a field above changes.
constexpr std::string_view kFormat = "stoker-check " STOKER_VERSION " 3";

// CBOR rather than JSON text, because a path or a line of a header need not be UTF-8.
std::string write(const nlohmann::json& item) {
  std::string bytes(kFormat);
  nlohmann::json::to_cbor(item, bytes);
  return bytes;
}

nlohmann::json read(std::string_view bytes) {
  if (!bytes.starts_with(kFormat))
    throw InputError("stoker and stoker-check are of different versions; install them together");
  return nlohmann::json::from_cbor(bytes.substr(kFormat.size()));
}

}  // namespace

std::string encode(const Job& job) { return write(job); }
std::string encode(const std::vector<KernelReport>& reports) { return write(reports); }
Job decode_job(std::string_view bytes) { return read(bytes); }
std::vector<KernelReport> decode_reports(std::string_view bytes) { return read(bytes); }

}  // namespace check
}  // namespace stoker
