#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "templates/expression/variable.hpp"

namespace stoker::templates {

// The names that an expression may use. A fact is declared by its first use.
struct Vocabulary {
  struct LoopVariable {
    std::string name;
    Type type;
  };

  Symbols& symbols;
  // The dims and scalars, where the expression is compiled into a kernel and so cannot use them.
  std::vector<std::string> launch_only;
  // The outermost first. Their slots follow limits::kNames.
  std::vector<LoopVariable> loop_variables;
};

// A parsed expression whose names are slots and whose types are checked.
class Expression {
 public:
  enum class Fault : std::uint8_t { none, unbound, overflow, zero_divisor, shift, multiple };

  struct Result {
    std::int64_t value = 0;
    Fault fault = Fault::none;  // The first one met.
    std::uint8_t slot = 0;      // The one that is unbound.
  };

  // Converts the result to the type of `wanted`, if given, whose values its literals must be among.
  // Throws InputError, which starts with `place`.
  static Expression parse(std::string_view text, std::string place, Vocabulary& vocabulary,
                          const Variable* wanted = nullptr);
  static Expression parse(std::string_view text, std::string place, Vocabulary& vocabulary,
                          Type wanted);
  static Expression constant(Type type, std::int64_t value, std::string text, std::string place);

  Type type() const { return type_; }
  const std::string& text() const { return text_; }
  const std::string& place() const { return place_; }
  // One bit for each slot that it names.
  std::uint64_t uses() const { return uses_; }
  // The slot, if it is a name and nothing else. A bool's name can stand for an int.
  std::optional<std::size_t> bare_slot() const {
    return nodes_.back().op == Op::slot ? std::optional<std::size_t>(nodes_.back().value)
                                        : std::nullopt;
  }

  // Allocates nothing. An operand that &&, || or ?: skips need not be bound.
  Result evaluate(const Scope& scope) const {
    const Node& root = nodes_.back();
    if (root.op == Op::constant) return {root.value};
    if (root.op == Op::slot && is_bound(scope, root.value)) return {scope.slots[root.value]};
    return evaluate_tree(scope);
  }
  // The same, but a fault throws InputError.
  std::int64_t value(const Scope& scope, const Symbols& symbols) const {
    const Result result = evaluate(scope);
    if (result.fault != Fault::none) fail(explain(result, scope, symbols));
    return result.value;
  }
  std::string explain(const Result& result, const Scope& scope, const Symbols& symbols) const;
  [[noreturn]] void fail(std::string_view message) const;

 private:
  // clang-format off
  enum class Op : std::uint8_t {
    constant, slot, select, both, either,
    negate, complement, is_zero, is_nonzero, next_pow2, size_of, bits, to_real,
    add, subtract, multiply, divide, remainder, shift_left, shift_right, bit_and, bit_or, bit_xor,
    equal, not_equal, less, less_equal, greater, greater_equal, min, max, ceil_div, round_up,
  };
  // clang-format on

  struct Node {
    Op op;
    bool on_reals = false;
    // Indices of earlier nodes.
    std::uint16_t a = 0;
    std::uint16_t b = 0;
    std::uint16_t c = 0;
    std::int64_t value = 0;
  };

  class Parser;
  class Evaluator;

  Expression() = default;
  Result evaluate_tree(const Scope& scope) const;

  std::vector<Node> nodes_;  // The root is last.
  Type type_ = Type::integer;
  std::uint64_t uses_ = 0;
  std::string text_;
  std::string place_;
};

}  // namespace stoker::templates
