#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <variant>

#include "runtime/compile/binary_lookup.hpp"
#include "runtime/compile/context.hpp"
#include "runtime/compile/request.hpp"
#include "runtime/compile/scheduler/batching.hpp"

namespace stoker::compile {

// A binary, or the text of a CompileError.
using Outcome = std::variant<Artifact, std::string>;

struct BuildOptions {
  bool with_log = false;  // Whether a hit comes with the compiler's log.
  // Called once for each request, and with the share of the compiling that is done. Both are called
  // from any thread, but one call at a time.
  std::function<void(std::size_t index, Outcome outcome)> on_outcome;
  std::function<void(double fraction)> on_progress;
  // These two are asked again and again, from any thread. Unset means no.
  std::function<bool()> should_stop;
  std::function<bool()> is_urgent;  // Whether to go ahead of this Runtime's other builds.
};

struct BuildTotals {
  std::uint64_t batches = 0;
  std::uint64_t alone = 0;
};

// Compiles the `misses` among distinct requests. It batches, shares the work with whoever else
// wants the same keys, and has no thread left when it returns. What is not one kernel's fault is
// thrown, such as ToolchainError and Cancelled.
BuildTotals build(std::span<const Request> requests, const Batch& misses,
                  const BuildOptions& options, BinaryLookup& lookup, Context& context);

}  // namespace stoker::compile
