#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <stoker/reports.hpp>
#include <stoker/store.hpp>
#include <stoker/template_info.hpp>
#include <stoker/tuning.hpp>

#include "tools/cli/request.hpp"

namespace stoker::cli {

struct Help {
  std::string text;
};

struct Version {
  std::string number;
};

struct OutputSummary {
  CallLayout::TensorSpec tensor;
  std::string file;  // Empty if it was not saved.
  std::vector<double> first;
  // Of the finite values. NaN if there are none.
  double min = 0;
  double max = 0;
  double mean = 0;
  std::uint64_t not_finite = 0;
};

struct Ran {
  std::string template_name;
  TextValues values;
  DeviceInfo device;
  std::string key;
  bool was_compiled = false;
  bool is_fallback = false;
  std::vector<OutputSummary> outputs;
};

struct Compiled {
  Binary binary;
  std::string file;  // Empty if it was not saved.
};

struct Prewarmed {
  PrewarmReport report;
  double seconds = 0;
  bool is_check = false;
};

struct EmittedPlan {
  std::string json;
};

// From a command that makes both forms of its result itself.
struct Composed {
  std::string text;
  std::string json;  // One object.
};

struct Tuned {
  std::vector<TuneReport> shapes;
};

struct Forgotten {
  std::uint64_t winners = 0;
};

struct Diagnosis {
  std::vector<BackendStatus> backends;
  std::string target;
  std::string target_problem;
  StoreStats store;
  std::string store_problem;
  std::optional<RemoteStatus> remote;
};

struct NewKeys {
  std::string public_key;
  std::string file;
};

struct Transferred {
  TransferReport report;
  std::string file;
  bool exported = false;
  bool sources = false;  // From an engine's cache directory, and so not compiled yet.
};

// What a command has to show. It is monostate if the command failed before it had a result.
using Result =
    std::variant<std::monostate, Help, Version, Ran, Source, Compiled, Prewarmed, EmittedPlan,
                 Explanation, Tuned, std::vector<Tuning>, Forgotten, std::vector<TemplateInfo>,
                 TemplateInfo, std::vector<SettingInfo>, Diagnosis, std::vector<StoredKernel>,
                 std::vector<StoredDetails>, StoreStats, VerifyReport, RemovalReport, NewKeys,
                 Transferred, Composed>;

struct Failure {
  std::string kind;  // "usage", "input", "toolchain", "compile", "driver", "store", ...
  std::string message;
};

struct Outcome {
  Result result;
  std::optional<Failure> failure;
};

inline const char* status_word(bool was_compiled) { return was_compiled ? "compiled" : "cached"; }

std::string to_text(const Result& result);
// One object and a newline. Bytes that are not UTF-8 become U+FFFD.
std::string to_json(Command command, const Outcome& outcome);

}  // namespace stoker::cli
