#pragma once

#include <span>
#include <stop_token>

#include <stoker/reports.hpp>
#include <stoker/runtime.hpp>

#include "runtime/launch/kernel_compiler.hpp"
#include "runtime/plan/history.hpp"

namespace stoker::core {

// Runs the compiler calls of a history that the store lacks, or with `options.check` only looks
// them up. Adds to `report`. Throws Cancelled.
void replay_calls(std::span<const EarlierCall> calls, const PrewarmOptions& options,
                  KernelCompiler& compiler, const std::stop_token& stop, PrewarmReport& report);

}  // namespace stoker::core
