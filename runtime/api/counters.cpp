#include <stoker/counters.hpp>

#include <fmt/core.h>

#include <vector>

#include "base/text.hpp"

namespace stoker {
namespace {

struct Row {
  std::string_view field;
  std::string_view metric;
  std::string_view label;
  std::string_view help;  // Empty where the row before has the same metric.
  std::string value;
};

std::vector<Row> rows_of(const Counters& c) {
  const auto text = [](auto number) { return fmt::format("{}", number); };
  return {
      {"memory_hits", "hits", R"(tier="memory")", "Requests answered without a compile.",
       text(c.memory_hits)},
      {"store_hits", "hits", R"(tier="store")", "", text(c.store_hits)},
      {"bundle_hits", "hits", R"(tier="bundle")", "", text(c.bundle_hits)},
      {"remote_hits", "hits", R"(tier="remote")", "", text(c.remote_hits)},
      {"misses_new", "misses", R"(reason="new")", "Requests for which no fresh binary was stored.",
       text(c.misses_new)},
      {"misses_headers", "misses", R"(reason="headers")", "", text(c.misses_headers)},
      {"misses_toolchain", "misses", R"(reason="toolchain")", "", text(c.misses_toolchain)},
      {"misses_damaged", "misses", R"(reason="damaged")", "", text(c.misses_damaged)},
      {"fallbacks", "fallbacks", "", "Requests that a general kernel answered.", text(c.fallbacks)},
      {"compiled", "compiled", "", "Kernels compiled.", text(c.compiled)},
      {"failed", "failed", "", "Kernels that did not compile.", text(c.failed)},
      {"loaded", "loaded", "", "Kernels loaded onto a device.", text(c.loaded)},
      {"batches", "batches", "", "Runs of a compiler's front end.", text(c.batches)},
      {"assembled", "assembled", "", "Runs of a compiler's second stage.", text(c.assembled)},
      {"files_hashed", "files_hashed", "", "Headers and compiler programs hashed.",
       text(c.files_hashed)},
      {"remote_uploads", "remote_uploads", "", "Kernels that the remote tier took.",
       text(c.remote_uploads)},
      {"remote_errors", "remote_errors", "", "Failures of the remote tier.", text(c.remote_errors)},
      {"refused", "refused", "", "Entries refused for lack of a trusted signature.",
       text(c.refused)},
      {"compile_seconds", "compile_seconds", "", "Time that compilers ran.",
       text(c.compile_seconds)},
      {"wait_seconds", "wait_seconds", "", "Time that callers waited for a compile.",
       text(c.wait_seconds)},
      {"load_seconds", "load_seconds", "", "Time spent loading kernels.", text(c.load_seconds)},
  };
}

}  // namespace

std::string Counters::to_json() const {
  std::vector<std::string> members;
  for (const Row& row : rows_of(*this))
    members.push_back(fmt::format("\"{}\": {}", row.field, row.value));
  return "{" + join(members, ", ") + "}";
}

std::string Counters::to_prometheus(std::string_view runtime) const {
  const std::string escaped =
      replace_all(replace_all(replace_all(runtime, "\\", "\\\\"), "\"", "\\\""), "\n", "\\n");
  std::string text;
  for (const Row& row : rows_of(*this)) {
    if (!row.help.empty())
      text += fmt::format("# HELP stoker_{0}_total {1}\n# TYPE stoker_{0}_total counter\n",
                          row.metric, row.help);
    std::vector<std::string> labels;
    if (!runtime.empty()) labels.push_back(fmt::format("runtime=\"{}\"", escaped));
    if (!row.label.empty()) labels.emplace_back(row.label);
    text += fmt::format("stoker_{}_total{} {}\n", row.metric,
                        labels.empty() ? "" : "{" + join(labels, ",") + "}", row.value);
  }
  return text;
}

}  // namespace stoker
