#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stoker {

// What a Runtime has done since it was made.
struct Counters {
  // Hits, by tier.
  std::uint64_t memory_hits = 0;  // The kernel was loaded already.
  std::uint64_t store_hits = 0;
  std::uint64_t bundle_hits = 0;
  std::uint64_t remote_hits = 0;

  // Misses, by reason.
  std::uint64_t misses_new = 0;  // Nothing is stored under the key.
  std::uint64_t misses_headers = 0;
  std::uint64_t misses_toolchain = 0;
  std::uint64_t misses_damaged = 0;

  std::uint64_t fallbacks = 0;  // Requests that a fallback kernel answered.
  std::uint64_t compiled = 0;
  std::uint64_t failed = 0;
  std::uint64_t loaded = 0;
  std::uint64_t batches = 0;       // Runs of a compiler's front end.
  std::uint64_t assembled = 0;     // Runs of its second stage, such as ptxas.
  std::uint64_t files_hashed = 0;  // Headers and compiler programs.

  std::uint64_t remote_uploads = 0;  // Kernels uploaded to the remote tier.
  std::uint64_t remote_errors = 0;   // Its failures. Only the first is logged as a warning.
  std::uint64_t refused = 0;         // Entries without a trusted signature.

  double compile_seconds = 0;  // Time that compilers ran, summed over all jobs.
  double wait_seconds = 0;     // Time that callers waited for a compile, summed over threads.
  double load_seconds = 0;

  // One object with these names.
  std::string to_json() const;
  // Prometheus's text format. With a `runtime` name, each sample has that label.
  std::string to_prometheus(std::string_view runtime = {}) const;
};

}  // namespace stoker
