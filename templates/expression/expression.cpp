#include "templates/expression/expression.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include <stoker/error.hpp>

namespace stoker::templates {

// After a fault, evaluation continues with zero, so no step has to test for one. That is safe,
// since every operation is defined for any operands.
class Expression::Evaluator {
 public:
  Evaluator(const Node* nodes, const Scope& scope) : nodes_(nodes), scope_(scope) {}

  Result run(std::size_t root) {
    const std::int64_t value = visit(root);
    return {value, fault_, unbound_};
  }

 private:
  std::int64_t visit(std::size_t index) {
    const Node& node = nodes_[index];
    if (node.op == Op::constant) return node.value;
    if (node.op == Op::slot) {
      if (is_bound(scope_, node.value)) return scope_.slots[node.value];
      if (fault_ == Fault::none) unbound_ = node.value;
      return fail(Fault::unbound);
    }
    const std::int64_t a = visit(node.a);
    if (node.op == Op::select) return visit(a != 0 ? node.b : node.c);
    if (node.op == Op::both) return a != 0 && visit(node.b) != 0;
    if (node.op == Op::either) return a != 0 || visit(node.b) != 0;
    const std::int64_t b = node.op < Op::add ? 0 : visit(node.b);
    return node.on_reals ? on_reals(node.op, as_real(a), as_real(b)) : on_integers(node.op, a, b);
  }

  std::int64_t fail(Fault fault) {
    if (fault_ == Fault::none) fault_ = fault;
    return 0;
  }

  template <typename T>
  static bool compare(Op op, T a, T b) {
    switch (op) {
      case Op::is_zero:
      case Op::equal:
        return a == b;
      case Op::less:
        return a < b;
      case Op::less_equal:
        return a <= b;
      case Op::greater:
        return a > b;
      case Op::greater_equal:
        return a >= b;
      default:
        return a != b;
    }
  }

  std::int64_t on_reals(Op op, double a, double b) {
    switch (op) {
      case Op::negate:
        return from_real(-a);
      case Op::add:
        return from_real(a + b);
      case Op::subtract:
        return from_real(a - b);
      case Op::multiply:
        return from_real(a * b);
      case Op::divide:
        return b == 0 ? fail(Fault::zero_divisor) : from_real(a / b);
      case Op::min:
        return from_real(std::min(a, b));
      case Op::max:
        return from_real(std::max(a, b));
      default:
        return compare(op, a, b);
    }
  }

  std::int64_t multiply(std::int64_t a, std::int64_t b) {
    return __builtin_mul_overflow(a, b, &a) ? fail(Fault::overflow) : a;
  }

  std::int64_t divide(std::int64_t a, std::int64_t b) {
    if (b == 0) return fail(Fault::zero_divisor);
    return b == -1 ? multiply(a, -1) : a / b;
  }

  std::int64_t remainder(std::int64_t a, std::int64_t b) {
    if (b == 0) return fail(Fault::zero_divisor);
    return b == -1 ? 0 : a % b;
  }

  std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
    return divide(a, b) + (remainder(a, b) != 0 && (a < 0) == (b < 0));
  }

  std::int64_t on_integers(Op op, std::int64_t a, std::int64_t b) {
    switch (op) {
      case Op::negate:
        return multiply(a, -1);
      case Op::complement:
        return ~a;
      case Op::next_pow2:
        if (a > std::int64_t{1} << 62) return fail(Fault::overflow);
        return a <= 1 ? 1 : std::bit_ceil(static_cast<std::uint64_t>(a));
      case Op::size_of:
        return (bits_of(static_cast<DType>(a)) + 7) / 8;
      case Op::bits:
        return bits_of(static_cast<DType>(a));
      case Op::to_real:
        return from_real(static_cast<double>(a));
      case Op::add:
        return __builtin_add_overflow(a, b, &a) ? fail(Fault::overflow) : a;
      case Op::subtract:
        return __builtin_sub_overflow(a, b, &a) ? fail(Fault::overflow) : a;
      case Op::multiply:
        return multiply(a, b);
      case Op::divide:
        return divide(a, b);
      case Op::remainder:
        return remainder(a, b);
      case Op::shift_left:
        if (b < 0 || b > 63) return fail(Fault::shift);
        return (a << b) >> b == a ? a << b : fail(Fault::overflow);
      case Op::shift_right:
        return b < 0 || b > 63 ? fail(Fault::shift) : a >> b;
      case Op::bit_and:
        return a & b;
      case Op::bit_or:
        return a | b;
      case Op::bit_xor:
        return a ^ b;
      case Op::min:
        return std::min(a, b);
      case Op::max:
        return std::max(a, b);
      case Op::ceil_div:
        return ceil_div(a, b);
      case Op::round_up:
        return b <= 0 ? fail(Fault::multiple) : multiply(ceil_div(a, b), b);
      default:
        return compare(op, a, b);
    }
  }

  const Node* nodes_;
  const Scope& scope_;
  Fault fault_ = Fault::none;
  std::uint8_t unbound_ = 0;
};

Expression::Result Expression::evaluate_tree(const Scope& scope) const {
  return Evaluator(nodes_.data(), scope).run(nodes_.size() - 1);
}

Expression Expression::constant(Type type, std::int64_t value, std::string text,
                                std::string place) {
  Expression expression;
  expression.nodes_.push_back({.op = Op::constant, .value = value});
  expression.type_ = type;
  expression.text_ = std::move(text);
  expression.place_ = std::move(place);
  return expression;
}

std::string Expression::explain(const Result& result, const Scope& scope,
                                const Symbols& symbols) const {
  if (result.fault != Fault::unbound) {
    const char* problem = result.fault == Fault::overflow       ? "overflows 64 bits"
                          : result.fault == Fault::zero_divisor ? "divides by zero"
                          : result.fault == Fault::shift ? "shifts by a count outside 0 to 63"
                                                         : "rounds up to a multiple below 1";
    return fmt::format("'{}' {}{}", text_, problem, symbols.with_values(scope, uses_));
  }
  const Variable& missing = symbols[result.slot];
  const std::string& name = missing.name;
  std::string advice = fmt::format("give {}=VALUE", name);
  if (missing.role == Variable::Role::fact) {
    advice = fmt::format("no {} has supplied it, so give {}=N among the values",
                         name.substr(0, name.find('.')), name);
    if (name.starts_with("device.")) {
      advice +=
          fmt::format(", or \"device\": {{\"{0}\": N}} in a plan, or --device {0}=N to prewarm",
                      name.substr(name.find('.') + 1));
    }
  }
  return fmt::format("'{}' needs {}; {}", text_, missing.title(), advice);
}

void Expression::fail(std::string_view message) const {
  throw InputError(fmt::format("{}: {}", place_, message));
}

}  // namespace stoker::templates
