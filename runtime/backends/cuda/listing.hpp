#pragma once

#include <string>

#include <stoker/value.hpp>

#include "runtime/compile/toolchain/compile_dir.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::backends::cuda {

// Adds the cubin's SASS as Toolchain::dump() gives it, with a disassembler from `tools` or PATH.
// Without one, it adds a note and the cubin itself.
void add_sass_listing(TextValues& listings, const std::string& cubin, const fs::path& tools,
                      const Settings& settings, const compile::CompileDir& dir);

}  // namespace stoker::backends::cuda
