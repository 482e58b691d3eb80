#pragma once

// The fields of each public record. These lists drive the records' JSON
// (tools/cli/json_output.cpp), their C structs (c/conversion.hpp) and their Python dataclasses
// (python/records.hpp), by name.
//
// A new field goes into its struct, into its list here and at the end of its dataclass in
// python/stoker/records.py. C programs get it once their struct in stoker.h has it too.

#include <stoker/runtime.hpp>

#include "base/record.hpp"

namespace stoker {

// Kernels
STOKER_RECORD(Source, name, text, entry, flags, defines, include_dirs, link_flags, signature,
              post_hook);
STOKER_RECORD(KernelInfo, symbol, parameter_sizes, registers, spills, local_bytes,
              static_shared_bytes, max_threads, cluster);
STOKER_RECORD(Binary, key, target, was_compiled, symbol, bytes, kernels, log);
STOKER_RECORD(Miss, kernel, target, key, template_name, values, reason);
STOKER_RECORD(Explanation, key, hit, reasons);

// Templates
STOKER_RECORD(TemplateInfo::Field, name, description);
STOKER_RECORD(TemplateInfo::Arg, name, description, kind, access, dtype, shape, condition,
              is_implied, size, align);
STOKER_RECORD(TemplateInfo, name, description, folder, sections, params, dims, args, example);
STOKER_RECORD(CallLayout, values, tensors);

// The machine
STOKER_RECORD(DeviceInfo, ordinal, name, target, is_cpu, facts);
STOKER_RECORD(BackendStatus, name, toolchain, toolchain_problem, driver, driver_problem, devices);
STOKER_RECORD(Fit, target, toolchain, driver, can_compile, can_run, on_cpu, problems);
STOKER_RECORD(SettingInfo, name, value, origin, help);

// Prewarming
STOKER_RECORD(PrewarmReport::Failure, kernel, target, message);
STOKER_RECORD(PrewarmReport::Spill, kernel, target, spills, local_bytes);
STOKER_RECORD(PrewarmReport, requested, distinct, cached, compiled, failures, missing, spills,
              skipped, batches, alone, loaded);
STOKER_RECORD(PrewarmProgress, distinct, cached, compiled, failed, fraction);

// Tuning
STOKER_RECORD(Timing, seconds, spread, runs);
STOKER_RECORD(Tuning, template_name, device_model, target, shape, values, seconds, default_seconds,
              created);
STOKER_RECORD(TuneCandidate, values, problem, seconds, spread, is_default, is_resumed);
STOKER_RECORD(TuneReport, tuning, stored, compiled, batches, candidates);
STOKER_RECORD(TuneProgress, stage, done, total, fraction, candidate);

// The store
STOKER_RECORD(StoredKernel, key, name, target, symbol, bytes, created, used, kind, jit,
              compile_seconds);
STOKER_RECORD(StoredDetails, summary, template_name, values, source, environment, toolchain,
              headers, kernels, log, versions);
STOKER_RECORD(StoreStats::Layer, path, kind, entries, bytes);
STOKER_RECORD(StoreStats::Jit, name, entries, binary_bytes, compile_seconds);
STOKER_RECORD(StoreStats, entries, bytes, binary_bytes, max_bytes, layers, jits);
STOKER_RECORD(VerifyReport, sound, problems);
STOKER_RECORD(RemovalReport, entries, bytes);
STOKER_RECORD(TransferReport, entries, already_there, damaged, refused, bytes, digest, moved);
STOKER_RECORD(RemoteStatus, address, problem, writable, round_trip_seconds, server, bytes,
              max_bytes);

// Each counter, with its Prometheus metric, label and help. Counters that share a metric stand
// together, and the first of them has the help.
// clang-format off
#define STOKER_COUNTERS(X) \
  X(memory_hits, "hits", R"(tier="memory")", "Requests answered without a compile.") \
  X(store_hits, "hits", R"(tier="store")", "") \
  X(bundle_hits, "hits", R"(tier="bundle")", "") \
  X(remote_hits, "hits", R"(tier="remote")", "") \
  X(misses_new, "misses", R"(reason="new")", "Requests for which no fresh binary was stored.") \
  X(misses_headers, "misses", R"(reason="headers")", "") \
  X(misses_toolchain, "misses", R"(reason="toolchain")", "") \
  X(misses_damaged, "misses", R"(reason="damaged")", "") \
  X(fallbacks, "fallbacks", "", "Requests that a fallback kernel answered.") \
  X(compiled, "compiled", "", "Kernels compiled.") \
  X(failed, "failed", "", "Kernels that did not compile.") \
  X(loaded, "loaded", "", "Kernels loaded onto a device.") \
  X(batches, "batches", "", "Runs of a compiler's front end.") \
  X(assembled, "assembled", "", "Runs of a compiler's second stage.") \
  X(files_hashed, "files_hashed", "", "Headers and compiler programs hashed.") \
  X(remote_uploads, "remote_uploads", "", "Kernels uploaded to the remote tier.") \
  X(remote_errors, "remote_errors", "", "Failures of the remote tier.") \
  X(refused, "refused", "", "Entries refused for lack of a trusted signature.") \
  X(compile_seconds, "compile_seconds", "", "Time that compilers ran.") \
  X(wait_seconds, "wait_seconds", "", "Time that callers waited for a compile.") \
  X(load_seconds, "load_seconds", "", "Time spent loading kernels.")
// clang-format on

template <>
struct FieldList<Counters> {
  static constexpr std::string_view kName = "Counters";
  static void visit_all(const auto& visit) { STOKER_COUNTERS(STOKER_VISIT_FIELD) }
};

}  // namespace stoker
