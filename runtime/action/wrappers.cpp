#include "runtime/action/wrappers.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "runtime/action/programs.hpp"

namespace stoker::action {

std::string called_with(const fs::path& program, const Settings& settings) {
  const std::string earlier = settings.variable(kCalledVariable);
  return earlier.empty() ? program.string() : earlier + ":" + program.string();
}

bool leads_to_wrapper(const fs::path& program, const Settings& settings) {
  std::error_code ignored;
  const fs::path name = fs::canonical(program, ignored).filename();
  if (name == "stoker-nvcc" || name == "stoker-c++" || name == "stoker-bisheng") return true;
  // Not split at colons, which a path may hold.
  const std::string called = ":" + settings.variable(kCalledVariable) + ":";
  return contains(called, ":" + program.string() + ":") ||
         std::ranges::any_of(split(called, ':'), [&](std::string_view path) {
           return !path.empty() && fs::equivalent(path, program, ignored);
         });
}

std::optional<fs::path> find_compiler(std::string_view name, std::string_view search_path,
                                      const Settings& settings) {
  for (const std::string_view directory : split(search_path, ':')) {
    auto program = find_program(name, directory);
    if (program && !leads_to_wrapper(*program, settings)) return program;
  }
  return std::nullopt;
}

void refuse_root(std::string_view name, const fs::path& root, const Settings& settings,
                 const std::string& message) {
  std::error_code ignored;
  if (!fs::exists(root, ignored) && find_compiler(name, program_path(settings), settings))
    throw ToolchainError(message + ". The directory does not exist");
  throw NoToolchain(message);
}

}  // namespace stoker::action
