#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "runtime/action/event_log.hpp"

namespace stoker::cli::exec {

struct Tally {
  // The calls that were passed on or refused for one reason.
  struct Reason {
    std::uint64_t calls = 0;
    std::string first;  // The name of the first of them.
  };

  std::uint64_t hits = 0;
  std::uint64_t compiled = 0;
  std::uint64_t passed_on = 0;
  std::uint64_t refused = 0;
  double seconds_spent = 0;
  double seconds_saved = 0;
  std::map<std::pair<action::Outcome, std::string>, Reason> reasons;
};

// What an engine's JITs asked for during one run.
struct Report {
  int exit_status = 0;
  Tally total;
  std::map<std::string, Tally> jits;
};

Report summarize(const std::vector<action::Event>& events, int exit_status);

std::string to_text(const Report& report);
std::string to_json(const Report& report);

}  // namespace stoker::cli::exec
