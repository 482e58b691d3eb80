#include <stoker/counters.hpp>

#include <fmt/core.h>

#include <array>
#include <vector>

#include "base/text.hpp"
#include "runtime/api/records.hpp"

namespace stoker {
namespace {

struct Row {
  std::string_view field;
  std::string_view metric;
  std::string_view label;
  std::string_view help;  // Empty where the row before has the same metric.
  std::string value;
};

auto rows_of(const Counters& counters) {
#define STOKER_ROW(field, ...) Row{#field, __VA_ARGS__, fmt::format("{}", counters.field)},
  const std::array rows = {STOKER_COUNTERS(STOKER_ROW)};
#undef STOKER_ROW
  static_assert(std::tuple_size_v<decltype(rows)> == sizeof(Counters) / sizeof(std::uint64_t),
                "add the new counter to STOKER_COUNTERS");
  return rows;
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
