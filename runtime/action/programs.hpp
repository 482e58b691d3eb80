#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "runtime/settings/settings.hpp"

// Finding programs as a shell does.

namespace stoker::action {

// This machine has no such compiler, as a serving image has none, so stored binaries serve without
// one. Any other ToolchainError is about a compiler that is there or is named, and stops a lookup.
class NoToolchain : public ToolchainError {
 public:
  using ToolchainError::ToolchainError;
};

bool is_executable(const fs::path& path);

// PATH, or the usual directories where it is unset.
std::string program_path(const Settings& settings);

// The absolute path of a program, searched for in `search_path` unless its name has a slash.
std::optional<fs::path> find_program(std::string_view name, std::string_view search_path);

// The program that a setting such as NVCC_COMPILER names. Throws ToolchainError if it is missing,
// and NoToolchain for the value "none".
fs::path program_from_setting(const Settings& settings, std::string_view setting,
                              const std::string& value);

}  // namespace stoker::action
