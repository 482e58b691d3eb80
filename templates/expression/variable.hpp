#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/value.hpp>

#include "templates/manifest/template.hpp"

namespace stoker::templates {

// A slot holds a real as its bits, a dtype as its number, and a word as its Name's hash.
enum class Type : std::uint8_t { integer, boolean, real, dtype, word };

constexpr double as_real(std::int64_t bits) { return std::bit_cast<double>(bits); }
constexpr std::int64_t from_real(double real) { return std::bit_cast<std::int64_t>(real); }
constexpr std::uint64_t bit_of(std::size_t slot) { return std::uint64_t{1} << slot; }

inline bool is_bound(const Scope& scope, std::size_t slot) {
  return (scope.bound & bit_of(slot)) != 0;
}

inline void assign(Scope& scope, std::size_t slot, std::int64_t value) {
  scope.slots[slot] = value;
  scope.bound |= bit_of(slot);
}

// "int", "bool", "float", "dtype" or "choice".
std::string_view name_of(Type type);
bool is_fact_name(std::string_view name);

// Values in the template's order. There may be thousands, so contains() searches a sorted copy.
class Choices : public std::vector<std::int64_t> {
 public:
  Choices() = default;
  Choices(vector values) : vector(values), sorted_(std::move(values)) {
    std::ranges::sort(sorted_);
  }
  bool contains(std::int64_t value) const { return std::ranges::binary_search(sorted_, value); }

 private:
  vector sorted_;
};

// A param, dim, scalar or fact.
struct Variable {
  enum class Role : std::uint8_t { param, dim, scalar, fact };

  std::string name;
  Role role;
  Type type = Type::integer;
  bool is_unsigned = false;  // A u64 scalar, which needs all 64 bits.
  std::optional<std::int64_t> min;
  std::optional<std::int64_t> max;
  Choices values;  // Empty if any value is allowed.

  // What a slot holds for `value`, or nullopt if it is of another type. Does not check limits.
  std::optional<std::int64_t> read(const Value& value) const {
    if (type == Type::integer && value.kind() == Value::Kind::integer) return value.integer();
    return convert(value);
  }
  bool allows(std::int64_t value) const;
  // "param 'cols'"
  std::string title() const;

 private:
  std::optional<std::int64_t> convert(const Value& value) const;
};

// The names and words of one template. A variable's index is its slot.
class Symbols {
 public:
  // Throws InputError, which starts with `place`, for a bad or repeated name and past the limit.
  std::size_t declare(Variable variable, std::string_view place);
  std::int64_t add_word(std::string_view word);

  std::size_t size() const { return variables_.size(); }
  const Variable& operator[](std::size_t slot) const { return variables_[slot]; }
  std::optional<std::size_t> find(Name name) const {
    for (std::size_t slot = 0; slot < hashes_.size(); ++slot) {
      if (hashes_[slot] == name.hash()) return slot;
    }
    return std::nullopt;
  }
  std::vector<std::string> names() const;

  // The inverse of Variable::read().
  std::string text(Type type, std::int64_t value) const;
  std::string text(const Variable& variable, std::int64_t value) const;
  std::vector<std::string> texts(const Variable& variable,
                                 const std::vector<std::int64_t>& values) const;
  // The variables of `slots` that are bound.
  TextValues texts(const Scope& scope, std::uint64_t slots) const;
  // The same, as " with cols=8, rows=3". Empty if none is bound.
  std::string with_values(const Scope& scope, std::uint64_t slots) const;

  // "int, at least 1"
  std::string describe(const Variable& variable) const;
  // Why `variable` cannot take `value`, and what it can.
  std::string refusal(const Variable& variable, const Value& value) const;
  std::string refusal(const Variable& variable, std::string_view given) const;

 private:
  std::vector<Variable> variables_;
  std::vector<std::uint64_t> hashes_;
  std::map<std::int64_t, std::string> words_;
};

}  // namespace stoker::templates
