#include "runtime/compile/toolchain/programs.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <stoker/error.hpp>

#include "base/text.hpp"

namespace stoker::compile {
namespace {

constexpr const char* kIncludeMarker = "marker-include";
constexpr const char* kSystemMarker = "marker-system";

}  // namespace

bool is_executable(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0;
}

std::string program_path(const Settings& settings) {
  const std::string path = settings.variable("PATH");
  return path.empty() ? "/usr/local/bin:/usr/bin:/bin" : path;
}

std::optional<fs::path> find_program(std::string_view name, std::string_view search_path) {
  for (const std::string_view folder : split(contains(name, "/") ? "." : search_path, ':')) {
    const fs::path candidate = fs::path(folder) / name;
    if (!folder.empty() && is_executable(candidate)) return absolute_path(candidate);
  }
  return std::nullopt;
}

fs::path program_from_setting(const Settings& settings, std::string_view setting,
                              const std::string& value) {
  if (auto program = find_program(value, program_path(settings))) return *program;
  throw ToolchainError(
      fmt::format("{} names '{}', which is {}", settings.spelling(setting), value,
                  contains(value, "/") ? "not an executable file" : "not on PATH"));
}

std::vector<std::string> marker_flags(Workspace& workspace) {
  for (const char* marker : {kIncludeMarker, kSystemMarker})
    workspace.write(fmt::format("{}/.keep", marker), "");
  return {"-I", workspace.folder() / kIncludeMarker, "-isystem",
          workspace.folder() / kSystemMarker};
}

std::vector<std::string> read_search_path(std::string_view verbose_output,
                                          const Workspace& workspace) {
  std::vector<std::string> folders;
  bool listing = false;
  for (const std::string_view line : split(verbose_output, '\n')) {
    if (line.starts_with("End of search list")) break;
    listing = listing || line.ends_with("search starts here:");
    if (!listing || !line.starts_with(' ')) continue;
    if (line.ends_with(kIncludeMarker)) {
      folders.emplace_back(Probe::kIncludeDirs);
    } else if (line.ends_with(kSystemMarker)) {
      folders.emplace_back(Probe::kSystemIncludeDirs);
    } else if (std::string path = workspace.original_path(std::string(line.substr(1)));
               !path.empty()) {
      folders.push_back(std::move(path));
    }
  }
  return folders;
}

std::string read_compiler_version(std::string_view verbose_output) {
  for (const std::string_view name : {"gcc", "clang"}) {
    const std::string marker = fmt::format("{} version ", name);
    const std::size_t at = verbose_output.find(marker);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = verbose_output.substr(at + marker.size());
    return fmt::format("{} {}", name, rest.substr(0, rest.find_first_of(" \n")));
  }
  return {};
}

std::string read_front_end(std::string_view verbose_output) {
  for (const std::string_view line : split(verbose_output, '\n')) {
    if (line.starts_with(' ') && contains(line, " -E ")) return split_command(line).front();
  }
  return {};
}

std::vector<std::string> split_command(std::string_view command) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = '\0';
  for (std::size_t i = 0; i < command.size(); ++i) {
    const char c = command[i];
    if (quote == '\0' && is_space(c)) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    const bool escapes =
        c == '\\' && i + 1 < command.size() &&
        (quote == '\0' || (quote == '"' && contains("\"\\$`", command.substr(i + 1, 1))));
    if (escapes) {
      words.back() += command[++i];
    } else if (quote == '\0' && (c == '"' || c == '\'')) {
      quote = c;
    } else if (c == quote) {
      quote = '\0';
    } else {
      words.back() += c;
    }
  }
  return words;
}

void add_folders_of_variables(Recipe& recipe, const Settings& settings) {
  // CPATH comes between -I and -isystem, and a folder that either names keeps its place.
  std::vector<std::string> folders = settings.folders_in("CPATH");
  std::erase_if(folders, [&](const std::string& folder) {
    return has_folder(recipe.include_dirs, folder) ||
           has_folder(recipe.system_include_dirs, folder);
  });
  append(folders, recipe.system_include_dirs);
  append(folders, settings.folders_in("CPLUS_INCLUDE_PATH"));
  recipe.system_include_dirs = std::move(folders);
}

}  // namespace stoker::compile
