#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "runtime/settings/settings.hpp"

// Finding programs as a shell does.

namespace stoker::action {

bool is_executable(const fs::path& path);

// PATH, or the usual directories where it is unset.
std::string program_path(const Settings& settings);

// The absolute path of a program, searched for in `search_path` unless its name has a slash.
std::optional<fs::path> find_program(std::string_view name, std::string_view search_path);

// The program that a setting such as NVCC_COMPILER names. Throws ToolchainError if there is none.
fs::path program_from_setting(const Settings& settings, std::string_view setting,
                              const std::string& value);

}  // namespace stoker::action
