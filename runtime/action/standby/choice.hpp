#pragma once

#include <optional>
#include <string>

#include "runtime/action/standby/connection.hpp"
#include "runtime/action/standby/options.hpp"

namespace stoker::action::standby {

// Finds or starts the standby that suits the work, and has it do the work. Its messages go to the
// file `errors`, and what it read to the observer's `log`. Unset if no standby would pay off.
// Throws Doubt and Cancelled.
std::optional<Usage> run_in_standby(const Work& work, const Options& options, const Site& site,
                                    const fs::path& errors, const std::string& log);

}  // namespace stoker::action::standby
