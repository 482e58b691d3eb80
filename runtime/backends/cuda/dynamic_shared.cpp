#include "runtime/backends/cuda/dynamic_shared.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "runtime/compile/source_text.hpp"

namespace stoker::backends::cuda {
namespace {

constexpr std::string_view kKeyword = "__shared__";

// Whether anything but a number stands in parentheses, as in __align__(kBytes).
bool has_computed_part(std::string_view declaration) {
  for (std::size_t at = 0; (at = declaration.find('(', at)) != std::string_view::npos;) {
    const std::string_view rest = declaration.substr(++at);
    const bool is_attribute = rest.starts_with('(') || rest.starts_with("aligned(");
    if (!is_attribute && !parse_integer(rest.substr(0, rest.find(')')))) return true;
  }
  return false;
}

// The declaration with the number in the place of kBytes, if the statement just before it is
// `constexpr TYPE kBytes = NUMBER`. `before` is all the text up to the declaration.
std::string with_named_number(std::string declaration, std::string_view before) {
  if (!before.ends_with(';')) return declaration;
  before.remove_suffix(1);
  const std::string statement =
      compile::canonical_entry(before.substr(before.find_last_of(";{}") + 1));
  const auto sides = split(statement, '=');
  const auto words = split(sides.front(), ' ');
  const bool names_number = sides.size() == 2 && parse_integer(sides[1]) && words.size() == 3 &&
                            words[0] == "constexpr" && is_identifier(words[2]);
  const bool has_fixed_type = names_number && (words[1] == "uint32_t" || words[1] == "int" ||
                                               words[1] == "unsigned" || words[1] == "size_t");
  if (!has_fixed_type || contains(declaration, "#")) return declaration;
  return replace_all(declaration, fmt::format("({})", words[2]), fmt::format("({})", sides[1]));
}

}  // namespace

void DynamicSharedArrays::scan(std::string_view source) {
  if (!contains(source, kKeyword)) return;
  const std::string text = compile::without_comments(source);
  for (std::size_t at = 0; (at = text.find(kKeyword, at)) != std::string::npos;
       at += kKeyword.size()) {
    const std::size_t start = text.find_last_of(";{}", at) + 1;
    const std::string declaration =
        with_named_number(compile::canonical_entry(text.substr(start, text.find(';', at) - start)),
                          std::string_view(text).substr(0, start));
    const std::size_t end = declaration.find("[]");
    if (end == std::string::npos || !contains(declaration, "extern")) continue;
    std::size_t first = end;
    while (first > 0 && is_identifier_char(declaration[first - 1])) --first;
    // A macro may get the name as an argument. The empty name stands for any.
    const std::string name =
        contains(declaration, "#define") ? "" : declaration.substr(first, end - first);
    declarations_[name].insert(declaration);
    if (has_computed_part(declaration)) computed_.insert(name);
  }
}

bool DynamicSharedArrays::alignment_may_vary(std::string_view symbol) const {
  std::size_t spellings = 0;
  for (const auto& [name, declarations] : declarations_) {
    const bool is_mangled =
        symbol.starts_with("_Z") && contains(symbol, std::to_string(name.size()) + name);
    if (!name.empty() && symbol != name && !is_mangled) continue;
    if (computed_.contains(name)) return true;
    spellings += declarations.size();
  }
  return spellings != 1;
}

}  // namespace stoker::backends::cuda
