#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "runtime/action/programs.hpp"
#include "runtime/compile/toolchain/compile_dir.hpp"
#include "runtime/compile/toolchain/toolchain.hpp"
#include "runtime/settings/settings.hpp"

// Questioning compilers: what the toolchains have in common.

namespace stoker::compile {

// CompilerInfo::search_path from what gcc or clang print under `-E -v`.
std::vector<std::string> read_search_path(std::string_view verbose_output, const CompileDir& dir);

// "gcc 12.2.0" from the same output. Empty for a compiler that is neither.
std::string read_compiler_version(std::string_view verbose_output);

// From the same output, the program that really did the work, such as cc1plus.
std::string read_front_end(std::string_view verbose_output);

// The installation that such a front end belongs to, as CompilerInfo::roots. Empty for the system's
// own compiler, which does not move.
TextValues roots_of_front_end(const std::string& front_end);

inline void append(std::vector<std::string>& command, const std::vector<std::string>& more) {
  command.insert(command.end(), more.begin(), more.end());
}

// Splits a command into words as a shell would, expanding nothing.
std::vector<std::string> split_command(std::string_view command);

// For a compiler that would search CPATH and CPLUS_INCLUDE_PATH unasked. As the recipe's
// directories they are tracked.
void add_directories_of_variables(Recipe& recipe, const Settings& settings);

}  // namespace stoker::compile
