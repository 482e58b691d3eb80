#include "runtime/compile/headers/directives.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "runtime/compile/source_text.hpp"

namespace stoker::compile {
namespace {

bool is_path_char(char c) {
  return is_identifier_char(c) || c == '.' || c == '/' || c == '-' || c == '+' ||
         static_cast<unsigned char>(c) > 127;
}

template <typename Predicate>
std::string_view take_while(std::string_view& text, Predicate predicate) {
  const std::string_view taken(text.begin(), std::ranges::find_if_not(text, predicate));
  text.remove_prefix(taken.size());
  return taken;
}

// The name in the <name> or "name" that `text` starts with. Empty if it starts with neither.
std::string_view leading_header_name(std::string_view text) {
  if (!text.starts_with('<') && !text.starts_with('"')) return {};
  const std::size_t end = text.find(text[0] == '<' ? '>' : '"', 1);
  return end == npos ? std::string_view() : text.substr(1, end - 1);
}

// Calls `visit` with all that looks like a header's name: <a>, "a.b", and a bare a.h, which a macro
// can turn into either.
template <typename Visit>
void for_each_header_like(std::string_view text, Visit visit) {
  for (char before = ' '; !text.empty();) {
    const std::string_view name = leading_header_name(text);
    const bool is_path = !name.empty() && std::ranges::all_of(name, is_path_char);
    const bool is_angled = text[0] == '<' && is_path && !is_identifier_char(before);
    if (is_angled ||
        (text[0] == '"' && (has_header_extension(name) || (is_path && contains(name, "."))))) {
      visit(text[0], name);
      text.remove_prefix(name.size() + 2);
    } else if (is_path_char(text[0])) {
      const std::string_view word = take_while(text, is_path_char);
      if (has_header_extension(word)) visit(' ', word);
      before = word.back();
    } else {
      before = text[0];
      text.remove_prefix(1);
    }
  }
}

// `parameters` are those of the macro that `text` defines, if it defines one.
void scan_probes(std::string_view text, std::string_view parameters, bool in_macro,
                 Directives& found) {
  for (std::size_t at = 0; (at = text.find("__has_include")) != npos;) {
    text.remove_prefix(at);
    const std::string_view word = take_while(text, is_identifier_char);
    text = trim(text);
    if (!text.starts_with('(')) continue;
    text = trim(text.substr(1));
    const std::string_view name = leading_header_name(text);
    const std::string_view operand = name.empty() ? trim(text.substr(0, text.find(')'))) : name;
    const bool is_parameter =
        std::ranges::any_of(split(parameters, ','), [&](std::string_view parameter) {
          return trim(parameter) == operand ||
                 (trim(parameter) == "..." && operand == "__VA_ARGS__");
        });
    if (name.empty()) {
      // A macro that only passes its argument on gets the name where it is used.
      found.probes_unknown_name = found.probes_unknown_name || !is_parameter;
    } else if (!parameters.empty()) {
      found.probes_unknown_name = true;  // As in <dir/name.h>, where `name` is a parameter.
    } else if (in_macro) {
      found.loose_names.emplace_back(name);
    } else {
      const Search search = word.ends_with("next") ? Search::next
                            : text[0] == '<'       ? Search::angled
                                                   : Search::quoted;
      found.headers.push_back({search, std::string(name), true});
    }
  }
}

void scan_directive(std::string_view line, Directives& found) {
  const std::string_view word = take_while(line, is_identifier_char);
  line = trim(line);
  const auto add_loose = [&](char, std::string_view name) { found.loose_names.emplace_back(name); };

  if (word == "include" || word == "include_next" || word == "import" || word == "embed") {
    const std::string_view name = leading_header_name(line);
    found.includes_by_macro = found.includes_by_macro || name.empty();
    if (name.empty()) return for_each_header_like(line, add_loose);
    const Search search = word == "include_next" ? Search::next
                          : line[0] == '<'       ? Search::angled
                                                 : Search::quoted;
    found.headers.push_back({search, std::string(name), false});
  } else if (word == "if" || word == "elif") {
    scan_probes(line, {}, false, found);
    for_each_header_like(line, [&](char opening, std::string_view name) {
      if (opening != '"') found.headers.push_back({Search::angled, std::string(name), true});
      if (opening != '<') found.headers.push_back({Search::quoted, std::string(name), true});
    });
  } else if (word == "define") {
    take_while(line, is_identifier_char);
    const std::string_view parameters =
        line.starts_with('(') ? line.substr(1, line.find(')') - 1) : std::string_view();
    scan_probes(line, parameters, true, found);
    for_each_header_like(line, add_loose);
  }
}

}  // namespace

bool has_header_extension(std::string_view name) {
  constexpr std::array<std::string_view, 14> kExtensions = {".h",   ".hh",  ".hpp", ".hxx", ".cuh",
                                                            ".inc", ".inl", ".ipp", ".tcc", ".def",
                                                            ".cu",  ".cc",  ".cpp", ".asc"};
  return std::ranges::any_of(kExtensions, [&](std::string_view extension) {
    return name.size() > extension.size() && name.ends_with(extension);
  });
}

Directives scan_directives(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  const std::string text = without_comments(source);
  Directives found;
  found.has_incbin = contains(text, ".incbin");
  for (std::string_view line : split(text, '\n')) {
    line = trim(line);
    if (line.starts_with('#')) scan_directive(trim(line.substr(1)), found);
    if (line.starts_with("%:")) scan_directive(trim(line.substr(2)), found);
  }
  return found;
}

}  // namespace stoker::compile
