#pragma once

#include <string>

#include "tools/check/ascend/buffers.hpp"

namespace stoker::check {

// Each models the same-named call of stoker::ascend::Machine.
void check_run(Core& core, Buffers& buffers);
void check_element(Core& core);
void check_set_atomic(Core& core);

// "go from GM to L1 with DataCopy, then from L1 to L0A with LoadData", or why there is no way.
std::string route_between(const ascend::Chip& chip, Memory from, Memory to);

// Adds a call to a list of the work that one unit does, unless it is there.
void note_work(std::vector<std::string>& names, const std::string& name);

}  // namespace stoker::check
