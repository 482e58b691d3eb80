#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "templates/expression/expression.hpp"
#include "templates/expression/limits.hpp"

namespace stoker::templates {

// Precedence climbing that checks types as it goes.
class Expression::Parser {
 public:
  Parser(Expression& result, Vocabulary& vocabulary)
      : result_(result), vocabulary_(vocabulary), symbols_(vocabulary.symbols) {}

  void parse(const Variable* wanted) {
    if (result_.text_.size() > limits::kExpressionLength) {
      result_.fail(fmt::format("the expression is over the limit of {} characters",
                               limits::kExpressionLength));
    }
    rest_ = result_.text_;
    advance();
    Operand root = conditional();
    if (!token_.empty()) unexpected("an operator");
    root = wanted ? convert(std::move(root), *wanted) : settle(std::move(root));
    result_.type_ = root.type;
  }

 private:
  // A quoted word or an undeclared name. What it is compared with or assigned to decides whether it
  // is a dtype or a choice.
  struct Literal {
    std::uint16_t node;
    std::string_view text;
    bool quoted;
  };

  struct Operand {
    std::uint16_t node;
    Type type;
    std::optional<std::size_t> slot;
    std::vector<Literal> undecided;  // Its possible results, while it has no type.
  };

  struct Operator {
    std::string_view token;
    int precedence;
    Op op;
  };

  static constexpr std::array<Operator, 18> kOperators = {{
      {"||", 1, Op::either},
      {"&&", 2, Op::both},
      {"|", 3, Op::bit_or},
      {"^", 4, Op::bit_xor},
      {"&", 5, Op::bit_and},
      {"==", 6, Op::equal},
      {"!=", 6, Op::not_equal},
      {"<", 7, Op::less},
      {"<=", 7, Op::less_equal},
      {">", 7, Op::greater},
      {">=", 7, Op::greater_equal},
      {"<<", 8, Op::shift_left},
      {">>", 8, Op::shift_right},
      {"+", 9, Op::add},
      {"-", 9, Op::subtract},
      {"*", 10, Op::multiply},
      {"/", 10, Op::divide},
      {"%", 10, Op::remainder},
  }};

  struct Function {
    std::string_view name;
    std::size_t arity;
    Op op;
  };

  static constexpr std::array<Function, 7> kFunctions = {{
      {"min", 2, Op::min},
      {"max", 2, Op::max},
      {"ceil_div", 2, Op::ceil_div},
      {"round_up", 2, Op::round_up},
      {"next_pow2", 1, Op::next_pow2},
      {"sizeof", 1, Op::size_of},
      {"bits", 1, Op::bits},
  }};

  [[noreturn]] void fail(std::string_view message) const {
    result_.fail(fmt::format("in '{}': {}", result_.text_, message));
  }

  [[noreturn]] void unexpected(std::string_view wanted) const {
    if (token_.empty()) fail(fmt::format("expected {} at the end", wanted));
    fail(fmt::format("expected {}, found '{}' at character {}", wanted, token_,
                     token_.data() - result_.text_.data() + 1));
  }

  // Tokens

  static bool is_quote(char c) { return c == '\'' || c == '"'; }
  static bool is_word_char(char c) { return is_identifier_char(c) || c == '.'; }
  static bool is_number(std::string_view token) { return is_digit(token[0]) || token[0] == '.'; }
  static bool is_hex(std::string_view token) {
    return token.starts_with("0x") || token.starts_with("0X");
  }

  std::size_t token_length() const {
    if (rest_.empty()) return 0;
    if (is_quote(rest_[0])) {
      const std::size_t end = rest_.find(rest_[0], 1);
      if (end == std::string_view::npos) fail("a quote is not closed");
      return end + 1;
    }
    const auto continues = [&](std::size_t at) {
      if ((rest_[0] & 0x80) != 0) return (rest_[at] & 0xC0) == 0x80;
      if (!is_word_char(rest_[0])) {
        return at == 1 && std::ranges::count(kOperators, rest_.substr(0, 2), &Operator::token) > 0;
      }
      const bool signs_exponent = (rest_[at] == '-' || rest_[at] == '+') && is_number(rest_) &&
                                  !is_hex(rest_) && (rest_[at - 1] == 'e' || rest_[at - 1] == 'E');
      return is_word_char(rest_[at]) || signs_exponent;
    };
    std::size_t length = 1;
    while (length < rest_.size() && continues(length)) ++length;
    return length;
  }

  std::string_view advance() {
    rest_ = trim(rest_);
    const std::string_view taken = std::exchange(token_, rest_.substr(0, token_length()));
    rest_.remove_prefix(token_.size());
    return taken;
  }

  bool accept(std::string_view token) {
    if (token_ != token) return false;
    advance();
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) unexpected(fmt::format("'{}'", token));
  }

  // Types

  Operand emit(Type type, const Node& node) {
    result_.nodes_.push_back(node);
    return {static_cast<std::uint16_t>(result_.nodes_.size() - 1), type};
  }

  static bool is_text(const Operand& operand) { return operand.type >= Type::dtype; }

  [[noreturn]] void unknown(std::string_view name) const {
    std::vector<std::string> known = symbols_.names();
    for (const auto& variable : vocabulary_.loop_variables) known.push_back(variable.name);
    fail(unknown_name("name", name, known));
  }

  // Types the literals of `operand` as values of `like`.
  Operand decide(Operand operand, const Variable& like) {
    for (const Literal& literal : std::exchange(operand.undecided, {})) {
      const bool is_free = like.type == Type::word && like.values.empty();
      if (is_free && !literal.quoted) unknown(literal.text);
      const auto value = is_free ? symbols_.add_word(literal.text) : like.read(literal.text);
      if (!value) {
        if (!literal.quoted && !did_you_mean(literal.text, symbols_.names()).empty()) {
          unknown(literal.text);
        }
        fail(like.name.empty()
                 ? unknown_name("dtype", literal.text, {kDTypeNames.begin(), kDTypeNames.end()})
                 : symbols_.refusal(like, literal.text));
      }
      result_.nodes_[literal.node].value = *value;
      operand.type = like.type;
    }
    return operand;
  }

  // Types literals that have no context: a bare name is a dtype, and quoted text a choice.
  Operand settle(Operand operand) {
    const bool has_dtype = std::ranges::any_of(operand.undecided, [](const Literal& literal) {
      return !literal.quoted && parse_dtype(literal.text);
    });
    return decide(std::move(operand), {.type = has_dtype ? Type::dtype : Type::word});
  }

  Operand number(Operand operand) {
    operand = settle(std::move(operand));
    if (is_text(operand)) fail(fmt::format("expected a number, found a {}", name_of(operand.type)));
    return operand;
  }

  Operand convert(Operand operand, const Variable& wanted) {
    const Type type = wanted.type;
    operand = type >= Type::dtype ? decide(std::move(operand), wanted) : number(std::move(operand));
    const bool is_real = operand.type == Type::real;
    if (operand.type == type || (type == Type::integer && !is_real)) {
      operand.type = type;
      return operand;
    }
    if (type == Type::real) return emit(type, {.op = Op::to_real, .a = operand.node});
    if (type == Type::boolean) return emit(type, {Op::is_nonzero, is_real, operand.node});
    fail(fmt::format("expected {}, found {}", name_of(type), name_of(operand.type)));
  }

  Operand convert(Operand operand, Type type) {
    return convert(std::move(operand), Variable{.type = type});
  }

  // Brings both to one type.
  void unify(Operand& a, Operand& b) {
    if (!a.undecided.empty() && b.undecided.empty()) return unify(b, a);
    a = settle(std::move(a));
    if (is_text(a)) {
      b = convert(std::move(b), a.slot ? symbols_[*a.slot] : Variable{.type = a.type});
      return;
    }
    b = number(std::move(b));
    if (a.type == b.type) return;
    const Type type = a.type == Type::real || b.type == Type::real ? Type::real : Type::integer;
    a = convert(std::move(a), type);
    b = convert(std::move(b), type);
  }

  Operand combine(Op op, Operand a, Operand b) {
    const bool is_logic = op == Op::both || op == Op::either;
    const bool compares = op >= Op::equal && op <= Op::greater_equal;
    const bool takes_reals =
        compares || (op >= Op::add && op <= Op::divide) || op == Op::min || op == Op::max;
    if (op == Op::equal || op == Op::not_equal) {
      unify(a, b);
    } else {
      const bool has_real = a.type == Type::real || b.type == Type::real;
      const Type type = is_logic                  ? Type::boolean
                        : takes_reals && has_real ? Type::real
                                                  : Type::integer;
      a = convert(std::move(a), type);
      b = convert(std::move(b), type);
    }
    return emit(compares ? Type::boolean : a.type, {op, a.type == Type::real, a.node, b.node});
  }

  // Grammar

  template <typename Rule>
  Operand nested(Rule rule) {
    if (++depth_ > limits::kNesting) {
      result_.fail(
          fmt::format("the expression is nested over the limit of {} levels", limits::kNesting));
    }
    Operand operand = (this->*rule)();
    --depth_;
    return operand;
  }

  Operand conditional() {
    Operand condition = binary(1);
    if (!accept("?")) return condition;
    condition = convert(std::move(condition), Type::boolean);
    Operand yes = nested(&Parser::conditional);
    expect(":");
    Operand no = nested(&Parser::conditional);
    if (yes.undecided.empty() || no.undecided.empty()) {
      // In `a ? choice : 'word'`, the word need not be one of the choice's values.
      if (yes.type == Type::word && std::ranges::all_of(no.undecided, &Literal::quoted)) {
        yes.slot.reset();
      }
      if (no.type == Type::word && std::ranges::all_of(yes.undecided, &Literal::quoted)) {
        no.slot.reset();
      }
      unify(yes, no);
    }
    Operand result = emit(yes.type, {Op::select, false, condition.node, yes.node, no.node});
    result.undecided = std::move(yes.undecided);
    result.undecided.insert(result.undecided.end(), no.undecided.begin(), no.undecided.end());
    return result;
  }

  Operand binary(int lowest) {
    Operand left = unary();
    while (true) {
      const auto* found = std::ranges::find(kOperators, token_, &Operator::token);
      if (found == kOperators.end() || found->precedence < lowest) return left;
      advance();
      left = combine(found->op, std::move(left), binary(found->precedence + 1));
    }
  }

  Operand unary() {
    if (token_ != "-" && token_ != "+" && token_ != "!" && token_ != "~") return primary();
    const char sign = advance()[0];
    Operand operand = number(nested(&Parser::unary));
    const bool is_real = operand.type == Type::real;
    if (sign == '!') return emit(Type::boolean, {Op::is_zero, is_real, operand.node});
    if (sign == '~' || !is_real) operand = convert(std::move(operand), Type::integer);
    if (sign == '+') return operand;
    return emit(operand.type, {sign == '-' ? Op::negate : Op::complement, is_real, operand.node});
  }

  Operand primary() {
    if (accept("(")) {
      Operand inner = nested(&Parser::conditional);
      expect(")");
      return inner;
    }
    if (token_.empty() || !(is_word_char(token_[0]) || is_quote(token_[0]))) unexpected("a value");
    const std::string_view token = advance();
    if (is_quote(token[0])) return literal(token.substr(1, token.size() - 2), true);
    if (is_number(token)) return numeral(token);
    return accept("(") ? call(token) : name(token);
  }

  Operand literal(std::string_view text, bool quoted) {
    Operand operand = emit(Type::word, {Op::constant});
    operand.undecided.push_back({operand.node, text, quoted});
    return operand;
  }

  Operand numeral(std::string_view token) {
    if (!is_hex(token) && token.find_first_of(".eE") != std::string_view::npos) {
      if (const auto real = read_real(token)) {
        return emit(Type::real, {.op = Op::constant, .value = from_real(*real)});
      }
    } else if (token.size() > 1 && token[0] == '0' && is_digit(token[1])) {
      fail(fmt::format("'{}' would be octal in C; drop the leading zero", token));
    } else if (const auto integer = read_integer(token)) {
      return emit(Type::integer, {.op = Op::constant, .value = *integer});
    }
    fail(fmt::format("'{}' is not a number that fits 64 bits", token));
  }

  Operand read_slot(std::size_t slot, Type type) {
    result_.uses_ |= bit_of(slot);
    return emit(type, {.op = Op::slot, .value = static_cast<std::int64_t>(slot)});
  }

  Operand name(std::string_view token) {
    if (token == "true" || token == "false") {
      return emit(Type::boolean, {.op = Op::constant, .value = token == "true"});
    }
    const auto& loops = vocabulary_.loop_variables;
    for (std::size_t i = 0; i < loops.size(); ++i) {
      if (loops[i].name == token) return read_slot(limits::kNames + i, loops[i].type);
    }
    auto slot = symbols_.find(token);
    if (!slot && is_fact_name(token)) {
      slot = symbols_.declare({std::string(token), Variable::Role::fact}, result_.place_);
    }
    if (slot) {
      Operand operand = read_slot(*slot, symbols_[*slot].type);
      operand.slot = slot;
      return operand;
    }
    if (std::ranges::count(vocabulary_.launch_only, token) > 0) {
      fail(
          fmt::format("'{}' is known only at launch, so it cannot be compiled in; make it a "
                      "param, or the default of one",
                      token));
    }
    return literal(token, false);
  }

  Operand call(std::string_view name) {
    const auto* function = std::ranges::find(kFunctions, name, &Function::name);
    if (function == kFunctions.end()) {
      std::vector<std::string> known;
      known.reserve(kFunctions.size());
      for (const Function& each : kFunctions) known.emplace_back(each.name);
      fail(unknown_name("function", name, known));
    }
    const Op op = function->op;
    Operand result = nested(&Parser::conditional);
    std::size_t count = 1;
    for (; accept(","); ++count) {
      Operand next = nested(&Parser::conditional);
      if (function->arity > 1) result = combine(op, std::move(result), std::move(next));
    }
    expect(")");
    const bool takes_more = op == Op::min || op == Op::max;
    if (count < function->arity || (count > function->arity && !takes_more)) {
      fail(fmt::format("{} takes {}{} argument{}, not {}", name, function->arity,
                       takes_more ? " or more" : "", function->arity > 1 ? "s" : "", count));
    }
    if (function->arity > 1) return result;
    result = convert(std::move(result), op == Op::next_pow2 ? Type::integer : Type::dtype);
    return emit(Type::integer, {.op = op, .a = result.node});
  }

  Expression& result_;
  Vocabulary& vocabulary_;
  Symbols& symbols_;
  std::string_view rest_;
  std::string_view token_;
  std::size_t depth_ = 0;
};

Expression Expression::parse(std::string_view text, std::string place, Vocabulary& vocabulary,
                             const Variable* wanted) {
  Expression expression;
  expression.text_ = trim(text);
  expression.place_ = std::move(place);
  Parser(expression, vocabulary).parse(wanted);
  return expression;
}

Expression Expression::parse(std::string_view text, std::string place, Vocabulary& vocabulary,
                             Type wanted) {
  const Variable variable{.type = wanted};
  return parse(text, std::move(place), vocabulary, &variable);
}

}  // namespace stoker::templates
