#pragma once

#include <cstdint>
#include <map>
#include <optional>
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

// What may set a start on the virtual GPU apart from a real one, and what its store lacked.
struct VirtualFindings {
  std::vector<std::string> gaps;
  std::vector<std::string> warnings;   // The engine's own.
  std::vector<std::string> set_aside;  // The command's files, where they are now.
  std::vector<std::string> missing;
};

// What an engine's JITs asked for during one run.
struct Report {
  int exit_status = 0;
  Tally total;
  std::map<std::string, Tally> jits;
  std::optional<VirtualFindings> findings;
};

Report summarize(const std::vector<action::Event>& events, int exit_status);

std::string to_text(const Report& report);
// As JSON. Throws StoreError.
void write_report(const fs::path& file, const Report& report);

}  // namespace stoker::cli::exec
