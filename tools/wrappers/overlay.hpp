#pragma once

#include "base/files.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::wrappers {

// Makes `directory` a tree of links to the CANN in use, with this program as its bin/bisheng and
// bin/ld.lld. Returns that CANN's root. An earlier overlay is replaced. Throws InputError if the
// directory holds anything else, and ToolchainError if there is no CANN.
fs::path write_overlay(const fs::path& directory, const Settings& settings);

}  // namespace stoker::wrappers
