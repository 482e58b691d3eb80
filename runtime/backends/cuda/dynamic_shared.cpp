#include "runtime/backends/cuda/dynamic_shared.hpp"

#include <algorithm>
#include <vector>

#include "base/text.hpp"

namespace stoker::backends::cuda {
namespace {

using Tokens = std::vector<std::string_view>;

// Words and single characters, without the lines that the preprocessor leaves.
Tokens tokens_of(std::string_view text) {
  Tokens tokens;
  for (std::string_view line : split(text, '\n')) {
    if (trim(line).starts_with('#')) continue;
    while (!(line = trim(line)).empty()) {
      const std::string_view word(line.begin(), std::ranges::find_if_not(line, is_identifier_char));
      tokens.push_back(word.empty() ? line.substr(0, 1) : word);
      line.remove_prefix(tokens.back().size());
    }
  }
  return tokens;
}

bool is_listed(std::string_view words, std::string_view word) {
  return std::ranges::count(split(words, ' '), word) != 0;
}

constexpr std::string_view kIntegers = "int unsigned uint32_t size_t";
constexpr std::string_view kPlainWords =
    "extern __attribute__ shared aligned alignas volatile ( ) : std signed unsigned char short int "
    "long float double int8_t uint8_t int16_t uint16_t int32_t uint32_t int64_t uint64_t half "
    "__half __nv_bfloat16 float2 float4 int2 int4 uint2 uint4";

// Whether the text has `using name = PLAIN WORDS;`, and gives the name to no other type that way.
bool is_plain_alias(std::string_view name, std::string_view text) {
  const std::string start = "using " + std::string(name) + " =";
  const std::size_t at = text.find(start);
  if (at == std::string_view::npos || text.rfind(start) != at) return false;
  text.remove_prefix(at + start.size());
  return std::ranges::all_of(tokens_of(text.substr(0, text.find(';'))),
                             [](std::string_view word) { return is_listed(kPlainWords, word); });
}

// The declaration as one text if it is `PLAIN WORDS name[]`, else an empty one. A name for a number
// is plain if the statement before is `constexpr INTEGER name = NUMBER`.
std::string plain_form(const Tokens& tokens, const Tokens& before, std::string_view text) {
  const std::size_t count = tokens.size();
  if (count < 3 || tokens[count - 2] != "[" || tokens[count - 1] != "]") return {};
  const bool names_number = before.size() == 5 && before[0] == "constexpr" &&
                            is_listed(kIntegers, before[1]) && before[3] == "=";
  std::string form;
  for (std::size_t i = 0; i + 3 < count; ++i) {
    const std::string_view word = names_number && tokens[i] == before[2] ? before[4] : tokens[i];
    const bool is_alias = i + 4 == count && is_plain_alias(word, text);
    if (!is_listed(kPlainWords, word) && !parse_integer(word) && !is_alias) return {};
    form.append(word).append(" ");
  }
  return form.append(tokens[count - 3]);
}

}  // namespace

DynamicSharedArrays::DynamicSharedArrays(std::string_view text) {
  const auto start_before = [&](std::size_t at) {
    return at == 0 ? 0 : text.find_last_of(";{}", at - 1) + 1;
  };
  for (std::size_t at = 0; (at = text.find("shared", at)) != std::string_view::npos;) {
    // __shared__ has become __attribute__((shared)).
    const std::size_t opening = text.find_last_not_of("_ \t\n", at - 1);
    if (at == 0 || opening == std::string_view::npos || !contains("(,", text.substr(opening, 1))) {
      ++at;
      continue;
    }
    const std::size_t start = start_before(at);
    at = text.find(';', at);
    const Tokens tokens = tokens_of(text.substr(start, at - start));
    const auto is_unsized = [](auto left, auto right) { return left == "[" && right == "]"; };
    if (std::ranges::count(tokens, "extern") == 0 &&
        std::ranges::adjacent_find(tokens, is_unsized) == tokens.end()) {
      continue;
    }
    Tokens before;
    if (start > 0 && text[start - 1] == ';') {
      const std::size_t earlier = start_before(start - 1);
      before = tokens_of(text.substr(earlier, start - 1 - earlier));
    }
    const std::string form = plain_form(tokens, before, text);
    for (const std::string_view name : form.empty() ? tokens : Tokens{tokens[tokens.size() - 3]})
      declarations_[std::string(name)].insert(form);
  }
}

bool DynamicSharedArrays::is_uniform(std::string_view symbol) const {
  std::set<std::string> forms;
  for (const auto& [name, declarations] : declarations_) {
    // In a namespace, the symbol ends with the name.
    const bool is_mangled =
        symbol.starts_with("_Z") && symbol.ends_with(std::to_string(name.size()) + name + "E");
    if (symbol == name || is_mangled) forms.insert(declarations.begin(), declarations.end());
  }
  return forms.size() == 1 && !forms.begin()->empty();
}

}  // namespace stoker::backends::cuda
