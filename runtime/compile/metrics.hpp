#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "runtime/action/trace.hpp"

namespace stoker::compile {

// In order of how near the request came to a hit.
enum class MissReason { unknown_key, toolchain, headers, damaged };

// What one Runtime measures: its trace, and the numbers behind Counters. Thread-safe.
struct Metrics {
  using Count = std::atomic<std::uint64_t>;

  action::Trace trace;
  Count store_hits = 0;
  Count bundle_hits = 0;
  Count remote_hits = 0;
  std::array<Count, 4> misses{};  // By MissReason.
  Count fallbacks = 0;
  Count compiled = 0;
  Count failed = 0;
  Count loaded = 0;
  Count batches = 0;
  Count assembled = 0;
  std::atomic<double> compile_seconds = 0;
  std::atomic<double> wait_seconds = 0;
  std::atomic<double> load_seconds = 0;
};

}  // namespace stoker::compile
