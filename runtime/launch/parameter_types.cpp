#include "runtime/launch/parameter_types.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <initializer_list>
#include <span>

#include "base/demangle.hpp"
#include "templates/expression/scalar.hpp"

namespace stoker::core {
namespace {

using Tokens = std::span<const std::string_view>;

// Words and single characters, without white space and comments.
std::vector<std::string_view> tokens_of(std::string_view text) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    std::size_t size =
        std::max<std::size_t>(1, std::ranges::find_if_not(text, is_word) - text.begin());
    if (text.starts_with("//")) {
      size = std::min(text.find('\n'), text.size());
    } else if (text.starts_with("/*")) {
      size = std::min(text.find("*/", 2), text.size() - 2) + 2;
    } else if (std::isspace(static_cast<unsigned char>(text.front())) == 0) {
      tokens.push_back(text.substr(0, size));
    }
    text.remove_prefix(size);
  }
  return tokens;
}

// 1 for an opening bracket, -1 for a closing one, and else 0.
int nesting_of(std::string_view token) {
  if (token == "(" || token == "<" || token == "[" || token == "{") return 1;
  return token == ")" || token == ">" || token == "]" || token == "}" ? -1 : 0;
}

// `words` are one parameter's tokens outside any brackets, with the opening brackets themselves.
ParameterType classify(Tokens words) {
  using enum ParameterType;
  const auto has = [&](std::initializer_list<std::string_view> any) {
    return std::ranges::find_first_of(words, any) != words.end();
  };
  if (const auto star = std::ranges::find(words, "*"); star != words.end())
    return std::find(words.begin(), star, "const") != star ? const_pointer : pointer;
  if (has({"(", "<", "[", "#"})) return unknown;
  if (has({"GM_ADDR"})) return pointer;
  if (has({"float", "double"})) return real;
  if (has({"__half", "half"})) return f16;
  if (has({"__nv_bfloat16", "nv_bfloat16"})) return bf16;
  if (has({"bool"})) return boolean;
  if (has({"unsigned", "size_t", "uintptr_t", "uint8_t", "uint16_t", "uint32_t", "uint64_t"}))
    return unsigned_integer;
  if (has({"int", "long", "short", "char", "signed", "ptrdiff_t", "intptr_t", "int8_t", "int16_t",
           "int32_t", "int64_t"})) {
    return signed_integer;
  }
  return unknown;
}

// `tokens` start after the parenthesis that opens a parameter list.
std::vector<ParameterType> classify_list(Tokens tokens) {
  std::vector<ParameterType> types;
  std::vector<std::string_view> words;
  int depth = 0;
  for (const std::string_view token : tokens) {
    if (depth == 0 && (token == "," || token == ")")) {
      if (!words.empty()) types.push_back(classify(words));
      if (token == ")") return types;
      words.clear();
    } else {
      if (depth == 0) words.push_back(token);
      depth += nesting_of(token);
    }
  }
  return {};
}

// The parameters are in the last parentheses. Template arguments may have others.
std::vector<ParameterType> types_in_symbol(const std::string& symbol) {
  const std::string signature = demangled(symbol);
  int depth = 0;
  for (std::size_t at = signature.size(); at-- > 0;) {
    depth += signature[at] == ')' ? 1 : signature[at] == '(' ? -1 : 0;
    if (depth == 0) return classify_list(tokens_of(std::string_view(signature).substr(at + 1)));
  }
  return {};
}

// Declarations that disagree, as they may under #if, give no types.
std::vector<ParameterType> types_in_source(std::string_view name, std::string_view source) {
  const std::vector<std::string_view> tokens = tokens_of(source);
  std::vector<ParameterType> types;
  for (std::size_t i = 0; i + 1 < tokens.size(); ++i) {
    if (tokens[i] != name || tokens[i + 1] != "(") continue;
    std::vector<ParameterType> found = classify_list(Tokens(tokens).subspan(i + 2));
    if (!types.empty() && found != types) return {};
    types = std::move(found);
  }
  return types;
}

}  // namespace

std::vector<ParameterType> parameter_types(const KernelInfo& kernel, std::string_view source) {
  std::vector<ParameterType> types = kernel.symbol.starts_with("_Z")
                                         ? types_in_symbol(kernel.symbol)
                                         : types_in_source(kernel.symbol, source);
  if (kernel.parameter_sizes && kernel.parameter_sizes->size() != types.size()) types.clear();
  return types;
}

detail::ParameterList parameter_list(const KernelInfo& kernel,
                                     std::span<const ParameterType> types) {
  using enum ParameterType;
  detail::ParameterList list;
  if (kernel.parameter_sizes) list.hash_of_sizes = list.hash(*kernel.parameter_sizes);
  std::uint64_t bit = 1;
  for (const ParameterType type : types) {
    if (type == real) list.reals |= bit;
    // C++ has no built-in 16-bit float, so an integer may be meant as the bits of one.
    if (!is_floating(type) && type != unknown) list.integers |= bit;
    bit <<= 1;
  }
  return list;
}

std::string type_text(ParameterType type, std::uint32_t size) {
  using enum ParameterType;
  if (is_address(type)) return "a pointer";
  if (type == boolean) return "a bool";
  if (type == bf16) return "a bf16";
  const char* kind = is_floating(type) ? "an f" : type == signed_integer ? "an i" : "a u";
  return fmt::format("{}{}", kind, 8 * size);
}

std::optional<std::uint64_t> number_bits(const Value& number, ParameterType type,
                                         std::uint32_t size) {
  using enum ParameterType;
  if (number.kind() == Value::Kind::dtype || number.kind() == Value::Kind::text)
    return std::nullopt;
  const bool is_real = number.kind() == Value::Kind::real;
  if (is_floating(type)) {
    const double value = is_real ? number.real() : static_cast<double>(number.integer());
    if (size == 8) return std::bit_cast<std::uint64_t>(value);
    return templates::encode_real(value, type == real  ? DType::f32
                                         : type == f16 ? DType::f16
                                                       : DType::bf16);
  }
  if (is_real && is_address(type)) return std::nullopt;
  const DType widest = type == signed_integer ? DType::i64 : DType::u64;
  const auto bits = is_real ? templates::encode_real(number.real(), widest) : number.bits();
  if (!bits) return std::nullopt;
  const int unused = type == boolean ? 63 : 64 - 8 * static_cast<int>(size);
  const std::uint64_t kept = type == signed_integer
                                 ? static_cast<std::int64_t>(*bits << unused) >> unused
                                 : *bits << unused >> unused;
  return kept == *bits ? bits : std::nullopt;
}

}  // namespace stoker::core
