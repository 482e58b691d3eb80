#include "templates/expression/variable.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include <stoker/error.hpp>

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "templates/expression/limits.hpp"

namespace stoker::templates {
namespace {

using Kind = Value::Kind;
using Slot = std::optional<std::int64_t>;

constexpr auto kDTypeHashes = [] {
  std::array<std::uint64_t, kDTypeNames.size()> hashes{};
  std::ranges::transform(kDTypeNames, hashes.begin(),
                         [](std::string_view name) { return Name(name).hash(); });
  return hashes;
}();

std::string real_text(double real) {
  std::string text = fmt::format("{}", real);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

std::string text_of(const Value& value) {
  switch (value.kind()) {
    case Kind::integer:
      return std::to_string(value.integer());
    case Kind::boolean:
      return value.bits() != 0 ? "true" : "false";
    case Kind::real:
      return real_text(value.real());
    case Kind::dtype:
      return value.bits() < kDTypeNames.size() ? std::string(name_of(value.dtype())) : "no dtype";
    case Kind::text:
      break;
  }
  return std::string(value.text());
}

Slot to_integer(const Value& value, bool is_unsigned) {
  if (value.kind() == Kind::integer || value.kind() == Kind::boolean) return value.integer();
  if (value.kind() == Kind::real && !(is_unsigned && value.real() < 0)) {
    return whole_number(value.real());
  }
  if (value.kind() != Kind::text) return std::nullopt;
  return is_unsigned ? Slot(read_unsigned(value.text())) : read_integer(value.text());
}

Slot to_boolean(const Value& value) {
  if (value.kind() == Kind::text) return read_boolean(value.text());
  const bool is_number = value.kind() == Kind::integer || value.kind() == Kind::boolean;
  return is_number && value.bits() <= 1 ? Slot(value.integer()) : std::nullopt;
}

Slot to_real(const Value& value) {
  if (value.kind() == Kind::real) return value.integer();
  if (value.kind() == Kind::dtype) return std::nullopt;
  if (value.kind() != Kind::text) return from_real(static_cast<double>(value.integer()));
  const auto real = read_real(value.text());
  return real ? Slot(from_real(*real)) : std::nullopt;
}

Slot to_dtype(const Value& value) {
  if (value.kind() == Kind::dtype && value.bits() < kDTypeNames.size()) return value.integer();
  if (value.kind() != Kind::text) return std::nullopt;
  const auto known = std::ranges::find(kDTypeHashes, value.bits());
  if (known != kDTypeHashes.end()) return known - kDTypeHashes.begin();
  const auto dtype = parse_dtype(value.text());
  return dtype ? Slot(static_cast<std::int64_t>(*dtype)) : std::nullopt;
}

std::vector<std::string> dtype_names() { return {kDTypeNames.begin(), kDTypeNames.end()}; }

}  // namespace

std::string_view name_of(Type type) {
  constexpr std::array<std::string_view, 5> names = {"int", "bool", "float", "dtype", "choice"};
  return names[static_cast<int>(type)];
}

bool is_fact_name(std::string_view name) {
  return (name.starts_with("device.") || name.starts_with("target.")) &&
         is_identifier(name.substr(name.find('.') + 1));
}

std::optional<std::int64_t> Variable::convert(const Value& value) const {
  switch (type) {
    case Type::integer:
      return to_integer(value, is_unsigned);
    case Type::boolean:
      return to_boolean(value);
    case Type::real:
      return to_real(value);
    case Type::dtype:
      return to_dtype(value);
    case Type::word:
      break;
  }
  // Only the hash is kept, so what gets rendered is always the template's own word.
  const std::int64_t hash = value.kind() == Kind::text ? value.bits() : Name(text_of(value)).hash();
  return values.contains(hash) ? Slot(hash) : std::nullopt;
}

bool Variable::allows(std::int64_t value) const {
  if (type == Type::boolean && value != 0 && value != 1) return false;
  if (type == Type::real) {
    const double real = as_real(value);
    // C++ has no literal for an infinity or a NaN.
    if (role == Role::param && !std::isfinite(real)) return false;
    if ((min && real < as_real(*min)) || (max && real > as_real(*max))) return false;
  } else if ((min && value < *min) || (max && value > *max)) {
    return false;
  }
  return values.empty() || values.contains(value);
}

std::string Variable::title() const {
  constexpr std::array<std::string_view, 4> roles = {"param", "dim", "scalar", "fact"};
  return fmt::format("{} '{}'", roles[static_cast<int>(role)], name);
}

std::size_t Symbols::declare(Variable variable, std::string_view place) {
  const std::string& name = variable.name;
  if (variable.role != Variable::Role::fact &&
      (!is_identifier(name) || name == "true" || name == "false")) {
    throw InputError(fmt::format("{}: '{}' cannot be a name; use letters, digits and '_', as in C",
                                 place, name));
  }
  if (const auto slot = find(name)) {
    throw InputError(fmt::format("{}: there is already a {}", place, variables_[*slot].title()));
  }
  if (size() == limits::kNames) {
    throw InputError(fmt::format("{}: over the limit of {} params, dims, scalars and facts", place,
                                 limits::kNames));
  }
  hashes_.push_back(Name(name).hash());
  variables_.push_back(std::move(variable));
  return size() - 1;
}

std::int64_t Symbols::add_word(std::string_view word) {
  return words_.emplace(Name(word).hash(), word).first->first;
}

std::vector<std::string> Symbols::names() const {
  std::vector<std::string> names;
  names.reserve(size());
  for (const Variable& variable : variables_) names.push_back(variable.name);
  return names;
}

std::string Symbols::text(Type type, std::int64_t value) const {
  switch (type) {
    case Type::integer:
      return text_of(value);
    case Type::boolean:
      return text_of(value != 0);
    case Type::real:
      return text_of(as_real(value));
    case Type::dtype:
      return text_of(static_cast<DType>(value));
    case Type::word:
      break;
  }
  return words_.at(value);
}

std::string Symbols::text(const Variable& variable, std::int64_t value) const {
  return variable.is_unsigned ? std::to_string(static_cast<std::uint64_t>(value))
                              : text(variable.type, value);
}

std::vector<std::string> Symbols::texts(const Variable& variable,
                                        const std::vector<std::int64_t>& values) const {
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const std::int64_t value : values) texts.push_back(text(variable, value));
  return texts;
}

TextValues Symbols::texts(const Scope& scope, std::uint64_t slots) const {
  TextValues texts;
  for (std::size_t slot = 0; slot < size(); ++slot) {
    if ((slots & scope.bound & bit_of(slot)) == 0) continue;
    texts.emplace_back(variables_[slot].name, text(variables_[slot], scope.slots[slot]));
  }
  return texts;
}

std::string Symbols::with_values(const Scope& scope, std::uint64_t slots) const {
  std::string list;
  for (const auto& [name, value] : texts(scope, slots)) {
    list += fmt::format("{} {}={}", list.empty() ? " with" : ",", name, value);
  }
  return list;
}

std::string Symbols::describe(const Variable& variable) const {
  std::string words(variable.is_unsigned ? "u64" : name_of(variable.type));
  if (!variable.values.empty()) words += ", one of " + join(texts(variable, variable.values), ", ");
  if (variable.min) words += ", at least " + text(variable, *variable.min);
  if (variable.max) words += ", at most " + text(variable, *variable.max);
  return words;
}

std::string Symbols::refusal(const Variable& variable, const Value& value) const {
  return refusal(variable, std::string_view(text_of(value)));
}

std::string Symbols::refusal(const Variable& variable, std::string_view given) const {
  std::string expected = describe(variable);
  std::string hint;
  if (variable.type == Type::dtype || variable.type == Type::word) {
    const auto known = variable.values.empty() ? dtype_names() : texts(variable, variable.values);
    if (variable.values.empty()) expected += ", one of " + join(known, ", ");
    if (!variable.read(given)) hint = did_you_mean(given, known);
  } else if (variable.type == Type::real && variable.role == Variable::Role::param) {
    expected = "a finite " + expected;
  } else if (variable.type == Type::boolean) {
    expected += " (true or false)";
  }
  return fmt::format("{} cannot be '{:.80}'{}; expected {}", variable.title(), given, hint,
                     expected);
}

}  // namespace stoker::templates
