#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "runtime/settings/settings.hpp"

// Stoker's wrappers are found where compilers are looked for, so every search has to
// pass over them. That ends loops, and gives a toolchain one identity whoever uses it.

namespace stoker::action {

// A colon list of the programs that Stoker has started on the way to this process. It tells of
// wrapper scripts that lead back to a wrapper.
inline constexpr const char* kCalledVariable = "STOKER_COMPILERS_CALLED";

// That variable's value for a process that runs `program`.
std::string called_with(const fs::path& program, const Settings& settings);

// Whether it is a wrapper, a link to one, or a program that has led to this process.
bool leads_to_wrapper(const fs::path& program, const Settings& settings);

// As find_program(), passing over those.
std::optional<fs::path> find_compiler(std::string_view name, std::string_view search_path,
                                      const Settings& settings);

// For a toolkit's root that a variable names, and that lacks the compiler `name`. A serving image's
// toolkit has none, which is NoToolchain. But a root that does not exist, on a machine that has the
// compiler on PATH, is a mistake and a ToolchainError.
[[noreturn]] void refuse_root(std::string_view name, const fs::path& root, const Settings& settings,
                              const std::string& message);

}  // namespace stoker::action
