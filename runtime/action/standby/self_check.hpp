#pragma once

#include "runtime/action/standby/connection.hpp"

namespace stoker::action::standby {

// Runs the call's program on a small source, once as it is and once through a new standby at
// `address`. Throws Doubt unless every file and message is the same.
void check_against_plain_run(const Call& call, const std::string& address, const Site& site);

}  // namespace stoker::action::standby
