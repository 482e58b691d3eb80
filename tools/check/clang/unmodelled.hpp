#pragma once

#include <string_view>

namespace stoker::check {

// Whether Ascend C has this name or header, though Stoker's headers do not. That tells a kernel
// which cannot be checked from one which does not compile.
bool is_unmodelled(std::string_view name);

}  // namespace stoker::check
