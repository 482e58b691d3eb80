#include "runtime/compile/toolchain/programs.hpp"

#include <fmt/core.h>

#include <stoker/error.hpp>

#include "base/text.hpp"

namespace stoker::compile {

std::vector<std::string> read_search_path(std::string_view verbose_output, const CompileDir& dir) {
  std::vector<std::string> directories;
  bool listing = false;
  for (const std::string_view line : split(verbose_output, '\n')) {
    if (line.starts_with("End of search list")) break;
    listing = listing || line.ends_with("search starts here:");
    if (!listing || !line.starts_with(' ')) continue;
    if (std::string path = dir.original_path(std::string(line.substr(1))); !path.empty())
      directories.push_back(std::move(path));
  }
  return directories;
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

TextValues roots_of_front_end(const std::string& front_end) {
  const std::size_t end = std::min(front_end.rfind("/lib/gcc/"), front_end.rfind("/libexec/gcc/"));
  if (end == std::string::npos) return {};
  std::string prefix = front_end.substr(0, end);
  if (prefix.ends_with("/bin/..")) prefix.resize(prefix.rfind("/bin/.."));
  if (prefix.empty() || prefix == "/usr") return {};
  return {{"gcc", prefix}};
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

void add_directories_of_variables(Recipe& recipe, const Settings& settings) {
  // CPATH comes between -I and -isystem, and a directory that either names keeps its place.
  std::vector<std::string> directories = settings.directories_in("CPATH");
  std::erase_if(directories, [&](const std::string& directory) {
    return has_directory(recipe.include_dirs, directory) ||
           has_directory(recipe.system_include_dirs, directory);
  });
  append(directories, recipe.system_include_dirs);
  append(directories, settings.directories_in("CPLUS_INCLUDE_PATH"));
  recipe.system_include_dirs = std::move(directories);
}

}  // namespace stoker::compile
