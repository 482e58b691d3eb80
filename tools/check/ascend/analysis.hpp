#pragma once

#include <stoker/outline.hpp>

#include "tools/check/common/report.hpp"
#include "tools/check/findings.hpp"
#include "tools/check/flow/program.hpp"

namespace stoker::check {

// A kernel as one kind of core gets it.
struct CoreCode {
  const Program* program;
  const Entry* entry;
};

// Follows an Ascend kernel on each kind of core that it has, and checks what it asks of the chip.
// `is_whole` is false if the code may lack statements that did not compile.
DataFlow check_data_flow(const KernelOutline& kernel, const Signature& signature,
                         const CoreCode& vector, const CoreCode& cube, bool is_whole,
                         Findings& findings);

}  // namespace stoker::check
