#include "runtime/backends/cuda/dynamic_shared.hpp"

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

}  // namespace

void DynamicSharedArrays::scan(std::string_view source) {
  if (!contains(source, kKeyword)) return;
  const std::string text = compile::without_comments(source);
  for (std::size_t at = 0; (at = text.find(kKeyword, at)) != std::string::npos;
       at += kKeyword.size()) {
    const std::size_t start = text.find_last_of(";{}", at) + 1;
    const std::string declaration =
        compile::canonical_entry(text.substr(start, text.find(';', at) - start));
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
