#include "runtime/action/event_log.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.hpp"

// A line has these fields, with tabs between them: outcome, JIT, microseconds spent, microseconds
// saved, name, reason.

namespace stoker::action {
namespace {

// In the order of Outcome.
constexpr std::array<std::string_view, 4> kOutcomeNames = {"hit", "compiled", "passed_on",
                                                           "refused"};
constexpr std::size_t kEventFields = 6;
constexpr double kMicrosecondsPerSecond = 1e6;

std::string event_field(std::string_view text) {
  std::string field(text.substr(0, 1000));
  std::ranges::replace_if(field, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return field;
}

}  // namespace

void log_event(const fs::path& log, const Event& event) {
  if (log.empty()) return;
  const Descriptor file(::open(log.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!file) return;
  const std::string line = fmt::format(
      "{}\t{}\t{}\t{}\t{}\t{}\n", kOutcomeNames.at(static_cast<std::size_t>(event.outcome)),
      event_field(event.jit), std::llround(event.seconds_spent * kMicrosecondsPerSecond),
      std::llround(event.seconds_saved * kMicrosecondsPerSecond), event_field(event.name),
      event_field(event.reason));
  [[maybe_unused]] const auto written = ::write(file.get(), line.data(), line.size());
}

std::vector<Event> read_events(const fs::path& log) {
  const std::string text = read_file(log);
  std::vector<Event> events;
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> fields = split(line, '\t');
    if (fields.size() != kEventFields) continue;
    const auto* const outcome = std::ranges::find(kOutcomeNames, fields[0]);
    const auto spent = parse_integer(fields[2]);
    const auto saved = parse_integer(fields[3]);
    if (outcome == kOutcomeNames.end() || !spent || !saved) continue;
    events.push_back({.jit = std::string(fields[1]),
                      .outcome = static_cast<Outcome>(outcome - kOutcomeNames.begin()),
                      .name = std::string(fields[4]),
                      .reason = std::string(fields[5]),
                      .seconds_spent = static_cast<double>(*spent) / kMicrosecondsPerSecond,
                      .seconds_saved = static_cast<double>(*saved) / kMicrosecondsPerSecond});
  }
  return events;
}

}  // namespace stoker::action
