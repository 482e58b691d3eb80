#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <stoker/error.hpp>
#include <stoker/value.hpp>

namespace stoker {

// The fastest values for one template, device model and shape.
struct Tuning {
  std::string template_name;
  std::string device_model;
  std::string target;
  TextValues shape;   // The dims, and the params that were not left to the tuner.
  TextValues values;  // What replaces the defaults. Empty if the defaults were fastest.
  double seconds = 0;
  double default_seconds = 0;
  std::int64_t created = 0;  // Seconds since 1970.
};

struct TuneCandidate {
  TextValues values;
  std::string problem;  // Why it was dropped. Empty if it was timed.
  double seconds = 0;
  double spread = 0;  // As in Timing.
  bool is_default = false;
  bool is_resumed = false;  // Its result comes from an earlier tune().
};

struct TuneReport {
  Tuning tuning;
  // Fastest first. Those that were dropped come last.
  std::vector<TuneCandidate> candidates;
  std::uint64_t compiled = 0;  // By this call.
  std::uint64_t batches = 0;   // Runs of the compiler's front end.
  bool stored = false;         // If false, the store failed and no call will use the result.
};

struct TuneProgress {
  enum class Stage { compiling, trying, deciding };

  Stage stage = Stage::compiling;
  std::uint64_t done = 0;  // Of this stage's kernels, candidates or rounds.
  std::uint64_t total = 0;
  double fraction = 0;   // Of all the work, from 0 to 1.
  TextValues candidate;  // The one that is about to be tried, unless that is the default.
};

struct TuneOptions {
  std::optional<int> device;  // Unset: the calling thread's current one.
  bool again = false;         // Ignores the measurements of an earlier tune().
  // Called from any thread, one call at a time.
  std::function<void(const TuneProgress&)> progress;
};

// A candidate has faulted, and the device takes no more work from this process. The same tune() in
// a new process drops that candidate and goes on.
class DeviceLost : public DriverError {
 public:
  using DriverError::DriverError;
};

}  // namespace stoker
