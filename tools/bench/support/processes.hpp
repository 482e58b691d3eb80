#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stoker::bench {

using Command = std::vector<std::string>;

// What some commands cost, with all their descendants.
struct Cost {
  double cpu_seconds = 0;  // User and system.
  double wall_seconds = 0;
  std::uint64_t peak_bytes = 0;  // Resident at one time. Pages that are shared count for each.

  // For work that follows this one.
  Cost& operator+=(const Cost& later);
  std::string text() const;
};

// The cores that this process may use.
int cores();

// Runs the commands, `jobs` at a time, with their stdout discarded. Throws if one fails.
Cost run_commands(const std::vector<Command>& commands, int jobs = 1);

}  // namespace stoker::bench
