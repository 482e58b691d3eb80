#pragma once

#include <span>
#include <vector>

#include "tools/check/flow/machine.hpp"
#include "tools/check/flow/program.hpp"

namespace stoker::check {

// Follows every path through a kernel at once. Where a condition is not known, both sides run and
// their states are merged. A loop is unrolled while its condition is known and that stays cheap,
// and is then run until its state no longer changes.
//
// Returns the machine's counts at each of the kernel's ways out.
std::vector<Counts> interpret(const Program& program, const Entry& entry,
                              std::span<const Scalar> arguments, Machine& machine);

}  // namespace stoker::check
