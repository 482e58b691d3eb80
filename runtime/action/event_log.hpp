#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/files.hpp"

// `stoker exec` names a file in this variable. Every hook appends one line to it for each call that
// it serves, and the report at exit is made from those lines.

namespace stoker::action {

inline constexpr const char* kEventLogVariable = "STOKER_EVENT_LOG";

enum class Outcome : std::uint8_t {
  hit,        // Served from the store, perhaps after waiting for another process's compile.
  compiled,   // Compiled and stored.
  passed_on,  // Given to the real compiler, and not stored.
  refused,    // Not in the store, and ON_MISS forbids compiling it.
};

struct Event {
  std::string jit;  // As a person knows it: "FlashInfer".
  Outcome outcome = Outcome::hit;
  std::string name{};    // The kernel or source file.
  std::string reason{};  // Why it was passed on or refused. The report groups calls by this text.
  double seconds_spent = 0;
  double seconds_saved = 0;  // For a hit: how long the entry took to compile.
};

// Adds the event with one write, so any number of processes may share a log. Does nothing if `log`
// is empty or cannot be written, since a report is never worth a failed compile.
void log_event(const fs::path& log, const Event& event);

// Skips lines that are damaged. Throws InputError if the file cannot be read.
std::vector<Event> read_events(const fs::path& log);

}  // namespace stoker::action
