#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "runtime/action/standby/work.hpp"

namespace stoker::action::standby {

// What a standby read before its pause, as events for the observer's log of `work`. Unset if any of
// those files has changed since. Throws Doubt if the standby did something that a fork cannot
// inherit, or read a variable that has another value in this call.
std::optional<std::string> inherited_events(pid_t standby, const Work& work);

}  // namespace stoker::action::standby
