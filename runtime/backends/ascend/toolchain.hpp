#pragma once

#include <memory>

#include "runtime/compile/toolchain/toolchain.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::backends::ascend {

// bisheng, then ld.lld, for one entry at a time. Starts no program. Throws ToolchainError.
std::unique_ptr<compile::Toolchain> find_toolchain(const Settings& settings);

}  // namespace stoker::backends::ascend
