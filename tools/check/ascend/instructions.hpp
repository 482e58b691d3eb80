#pragma once

#include <string>

#include "tools/check/ascend/core.hpp"

namespace stoker::check {

// Each models the same-named call of stoker::ascend::Machine.
void check_run(Core& core);
void check_element(Core& core);
void check_set_atomic(Core& core);

// "go from GM to L1 with DataCopy, then from L1 to L0A with LoadData", or why there is no way.
std::string route_between(const ascend::Chip& chip, Memory from, Memory to);

}  // namespace stoker::check
