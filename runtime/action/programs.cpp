#include "runtime/action/programs.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <stoker/error.hpp>

#include "base/text.hpp"

namespace stoker::action {

bool is_executable(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0;
}

std::string program_path(const Settings& settings) {
  const std::string path = settings.variable("PATH");
  return path.empty() ? "/usr/local/bin:/usr/bin:/bin" : path;
}

std::optional<fs::path> find_program(std::string_view name, std::string_view search_path) {
  for (const std::string_view directory : split(contains(name, "/") ? "." : search_path, ':')) {
    const fs::path candidate = fs::path(directory) / name;
    if (!directory.empty() && is_executable(candidate)) return absolute_path(candidate);
  }
  return std::nullopt;
}

fs::path program_from_setting(const Settings& settings, std::string_view setting,
                              const std::string& value) {
  if (value == "none") {
    throw NoToolchain(
        fmt::format("there is no compiler, since {} is 'none'", settings.spelling(setting)));
  }
  if (auto program = find_program(value, program_path(settings))) return *program;
  throw ToolchainError(fmt::format(
      "{} names '{}', which is {}. Correct it, or set it to 'none' to use only stored kernels",
      settings.spelling(setting), value,
      contains(value, "/") ? "not an executable file" : "not on PATH"));
}

}  // namespace stoker::action
