#pragma once

#include <string_view>

namespace stoker::check {

// Whether Ascend C is known to have this name or header, though Stoker's headers do not. Such a
// name is never taken for a misspelling of the user's own.
bool is_unmodelled(std::string_view name);

}  // namespace stoker::check
