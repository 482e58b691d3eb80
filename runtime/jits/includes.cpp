#include "runtime/jits/includes.hpp"

#include <set>

#include "base/text.hpp"

namespace stoker::jits {

std::vector<Include> includes_in(std::string_view text) {
  constexpr std::string_view kWord = "include";
  std::vector<Include> includes;
  for (std::size_t at = 0; (at = text.find(kWord, at)) != std::string_view::npos;) {
    const std::size_t start = text.rfind('\n', at) + 1;
    const bool is_directive = trim(text.substr(start, at - start)).ends_with('#');
    at += kWord.size();
    if (!is_directive) continue;
    const std::string_view rest = trim(text.substr(at, text.find('\n', at) - at));
    Include& include = includes.emplace_back();
    include.is_quoted = rest.starts_with('"');
    if (include.is_quoted || rest.starts_with('<'))
      include.name = rest.substr(1, rest.find(include.is_quoted ? '"' : '>', 1) - 1);
  }
  return includes;
}

TextValues included_files(const fs::path& file, const std::vector<fs::path>& directories,
                          Follow follow) {
  TextValues files;
  std::set<std::string> seen;
  const auto add = [&](const fs::path& candidate) {
    std::error_code ignored;
    if (!fs::is_regular_file(candidate, ignored)) return false;
    if (seen.insert(candidate.lexically_normal()).second)
      files.emplace_back(absolute_path(candidate), read_file(candidate));
    return true;
  };
  add(file);
  for (std::size_t next = 0; next < files.size(); ++next) {  // NOLINT(modernize-loop-convert)
    const fs::path own_directory = fs::path(files[next].first).parent_path();
    for (const Include& include : includes_in(files[next].second)) {
      if (follow == Follow::neighbours && (!include.is_quoted || include.name.starts_with('/')))
        continue;
      if (include.is_quoted && add(own_directory / include.name)) continue;
      for (const fs::path& directory : directories) {
        if (add(directory / include.name)) break;
      }
    }
  }
  return files;
}

}  // namespace stoker::jits
