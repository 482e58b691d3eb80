#pragma once

#include <string>
#include <vector>

#include <stoker/outline.hpp>
#include <stoker/runtime.hpp>

#include "tools/check/common/job.hpp"

namespace stoker::cli {

// A device of the target's kind, for templates whose defaults name one.
Facts typical_device(const std::string& target);

// The job that checks this kernel alone.
check::Job job_for(const KernelOutline& kernel);

// Puts the kernels that can share a parse together, and runs stoker-check on several jobs at once.
// The reports are in the kernels' order. Throws ToolchainError if there is no such program.
std::vector<check::KernelReport> run_checker(Runtime& runtime, std::vector<check::Job> jobs);

}  // namespace stoker::cli
