#include <algorithm>
#include <limits>
#include <optional>
#include <random>

#include "templates/expression/expression.hpp"
#include "tests/templates/fixture.hpp"

namespace stoker::test {
namespace {

using namespace templates;

constexpr std::int64_t kMax = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t kMin = std::numeric_limits<std::int64_t>::min();

// a, b and c are integers, eps is 0.5, dtype is f16, act is gelu, and `unset` has no value.
struct Calculator {
  Symbols symbols;
  Scope scope;

  Calculator() {
    const auto set = [&](const char* name, Type type, std::int64_t value,
                         std::vector<std::int64_t> values = {}) {
      const Variable variable{.name = name, .type = type, .values = std::move(values)};
      assign(scope, symbols.declare(variable, "test"), value);
    };
    set("a", Type::integer, 7);
    set("b", Type::integer, -2);
    set("c", Type::integer, kMin);
    set("eps", Type::real, from_real(0.5));
    set("dtype", Type::dtype, static_cast<int>(DType::f16));
    const std::int64_t gelu = symbols.add_word("gelu");
    set("act", Type::word, gelu, {symbols.add_word("relu"), gelu, symbols.add_word("f32")});
    symbols.declare({"unset", Variable::Role::dim}, "test");
  }

  Expression parse(std::string_view text) {
    Vocabulary vocabulary{symbols};
    return Expression::parse(text, "here", vocabulary);
  }

  std::string operator()(std::string_view text) {
    const Expression expression = parse(text);
    return symbols.text(expression.type(), expression.value(scope, symbols));
  }
};

// Random expressions as text with as few parentheses as C needs, and their values worked out in
// 128 bits. No value means a fault.
class Generator {
 public:
  __extension__ using Wide = __int128;

  struct Sample {
    std::string text;
    int precedence;
    std::optional<Wide> value;
  };

  explicit Generator(unsigned seed) : random_(seed) {}

  std::array<std::int64_t, 3> roll_variables() {
    for (std::int64_t& variable : variables_) variable = number();
    return variables_;
  }

  Sample sample(int depth) {
    Sample result = depth == 0 ? leaf() : branch(depth - 1);
    if (result.value && (*result.value < kMin || *result.value > kMax)) result.value.reset();
    return result;
  }

 private:
  static constexpr int kAtom = 12;

  std::size_t pick(std::size_t count) { return random_() % count; }

  std::int64_t number() {
    constexpr std::array<std::int64_t, 10> edges = {
        kMin, kMin + 1, kMax, kMax - 1, 62, 63, 64, -1, std::int64_t{1} << 62, 3037000500};
    return pick(4) == 0 ? edges[pick(edges.size())] : static_cast<std::int64_t>(pick(19)) - 6;
  }

  static std::string wrap(const Sample& sample, int least) {
    return sample.precedence < least ? "(" + sample.text + ")" : sample.text;
  }

  Sample leaf() {
    const std::size_t index = pick(5);
    if (index < 3) return {std::string(1, "abc"[index]), kAtom, variables_[index]};
    const std::int64_t value = number() & kMax;
    return {std::to_string(value), kAtom, value};
  }

  static Wide ceiling(Wide a, Wide b) {
    if (b < 0) return ceiling(-a, -b);
    return a > 0 ? (a + b - 1) / b : -(-a / b);
  }

  static std::optional<Wide> apply(const std::string& op, Wide a, Wide b) {
    if (b == 0 && (op == "/" || op == "%" || op == "ceil_div")) return std::nullopt;
    if ((b < 0 || b > 63) && (op == "<<" || op == ">>")) return std::nullopt;
    if (op == "round_up") return b > 0 ? std::optional(ceiling(a, b) * b) : std::nullopt;
    if (op == "ceil_div") return ceiling(a, b);
    if (op == "<<") return a * (Wide{1} << b);
    if (op == ">>") return -ceiling(-a, Wide{1} << b);
    if (op == "/") return a / b;
    if (op == "%") return a % b;
    const std::map<std::string, Wide> total = {
        {"+", a + b},   {"-", a - b},   {"*", a * b},           {"&", a & b},
        {"|", a | b},   {"^", a ^ b},   {"<", a < b},           {"<=", a <= b},
        {">", a > b},   {">=", a >= b}, {"==", a == b},         {"!=", a != b},
        {"&&", a && b}, {"||", a || b}, {"min", a < b ? a : b}, {"max", a < b ? b : a}};
    return total.at(op);
  }

  Sample unary(const Sample& a) {
    const std::size_t which = pick(4);
    Sample result{which == 3 ? "next_pow2(" + a.text + ")" : "-~!"[which] + (" " + wrap(a, 11)),
                  11};
    if (!a.value) return result;
    Wide power = 1;
    while (power < *a.value) power *= 2;
    result.value = std::array<Wide, 4>{-*a.value, -*a.value - 1, *a.value == 0, power}[which];
    return result;
  }

  Sample branch(int depth) {
    static const std::vector<std::pair<std::string, int>> operators = {
        {"||", 1},           {"&&", 2},          {"|", 3},  {"^", 4},       {"&", 5},
        {"==", 6},           {"!=", 6},          {"<", 7},  {"<=", 7},      {">", 7},
        {">=", 7},           {"<<", 8},          {">>", 8}, {"+", 9},       {"-", 9},
        {"*", 10},           {"/", 10},          {"%", 10}, {"min", kAtom}, {"max", kAtom},
        {"ceil_div", kAtom}, {"round_up", kAtom}};
    const std::size_t form = pick(8);
    const Sample a = sample(pick(depth + 1));
    if (form == 0) return unary(a);
    const Sample b = sample(pick(depth + 1));
    if (form == 1) {
      const Sample c = sample(pick(depth + 1));
      return {wrap(a, 1) + " ? " + b.text + " : " + c.text, 0,
              !a.value        ? std::nullopt
              : *a.value != 0 ? b.value
                              : c.value};
    }
    const auto& [op, level] = operators[pick(operators.size())];
    Sample result{level == kAtom ? op + "(" + a.text + "," + b.text + ")"
                                 : wrap(a, level) + op + wrap(b, level + 1),
                  level};
    if (a.value && ((op == "&&" && *a.value == 0) || (op == "||" && *a.value != 0))) {
      result.value = op == "||";
    } else if (a.value && b.value) {
      result.value = apply(op, *a.value, *b.value);
    }
    return result;
  }

  std::mt19937_64 random_;
  std::array<std::int64_t, 3> variables_{};
};

TEST_CASE("random expressions agree with 128-bit arithmetic") {
  Calculator calculator;
  Generator generator(2024);
  int faults = 0;
  constexpr int kSamples = 20'000;
  for (int i = 0; i < kSamples; ++i) {
    const auto variables = generator.roll_variables();
    std::ranges::copy(variables, calculator.scope.slots.begin());
    const auto sample = generator.sample(1 + i % 5);
    const auto result = calculator.parse(sample.text).evaluate(calculator.scope);
    INFO(sample.text, " with ", variables[0], ", ", variables[1], ", ", variables[2]);
    REQUIRE((result.fault == Expression::Fault::none) == sample.value.has_value());
    if (sample.value) REQUIRE(result.value == static_cast<std::int64_t>(*sample.value));
    faults += !sample.value;
  }
  CHECK(faults > kSamples / 20);
  CHECK(faults < kSamples / 2);
}

TEST_CASE("random tokens are refused or evaluate") {
  const Strings tokens = {"a",    "eps",     "dtype", "act",   "f16",      "'relu'",    "'x'",
                          "relu", "1",       "2.5",   "(",     ")",        "?",         ":",
                          "==",   "+",       "!",     "<<",    "&&",       "'",         ",",
                          "min(", "sizeof(", "true",  "unset", "\xC3\x97", "a ? act :", "b ?"};
  std::mt19937 random(7);
  Calculator calculator;
  int accepted = 0;
  for (int i = 0; i < 20'000; ++i) {
    std::string text;
    for (int n = 1 + i % 6; n > 0; --n) text += tokens[random() % tokens.size()] + " ";
    INFO(text);
    const std::string error = error_of<InputError>([&] { calculator(text); });
    accepted += error == "<no error>";
    REQUIRE((error == "<no error>" || error.starts_with("here: ")));
  }
  CHECK(accepted > 1000);
}

TEST_CASE("operators bind and round as in C") {
  Calculator value;
  CHECK(value("1 + 2 * 3 << 1") == "14");
  CHECK(value("6 & 3 == 3") == "0");
  CHECK(value("100 / 10 / 5 - 1 - 1") == "0");
  CHECK(value("-7 / 2") == "-3");
  CHECK(value("-7 % 2") == "-1");
  CHECK(value("0 ? 1 : 0 ? 2 : 3") == "3");
  CHECK(value("0x1e+1") == "31");
  CHECK(value("max(1, a, 3) + min(4, 5, b)") == "5");
  CHECK(value("a > 1") == "true");
  CHECK(value("true + true") == "2");
}

TEST_CASE("a fault names the expression and its values") {
  Calculator value;
  CHECK_REFUSED(value("a / (b + 2)"), "here: 'a / (b + 2)' divides by zero with a=7, b=-2");
  CHECK_REFUSED(value("c / -1"), "overflows 64 bits");
  CHECK_REFUSED(value("1 << 64"), "outside 0 to 63");
  CHECK_REFUSED(value("round_up(a, 0)"), "multiple below 1");
  CHECK_REFUSED(value("eps / 0"), "divides by zero");
  CHECK_REFUSED(value("a / unset"), "needs dim 'unset'; give unset=VALUE");
  CHECK(value("a > 0 || unset") == "true");
  CHECK(value("a < 0 ? unset : 5") == "5");
}

TEST_CASE("floats mix with integers, and never turn into one") {
  Calculator value;
  CHECK(value("1 / eps") == "2.0");
  CHECK(value("a / 2 + 1e-1") == "3.1");
  CHECK(value("-eps < 0 && max(eps, 1) == 1") == "true");
  CHECK(value("a ? 1 : eps") == "1.0");
  CHECK(value("!(-0.0)") == "true");
  CHECK(value("-0.0 ? 1 : 2") == "2");
  CHECK_REFUSED(value("eps % 2"), "expected int, found float");
  CHECK_REFUSED(value("ceil_div(a, eps)"), "expected int, found float");
}

TEST_CASE("dtypes and choices compare with their literals") {
  Calculator value;
  for (const char* truth :
       {"dtype == f16", "'half' == dtype", "dtype != torch.bfloat16", "act == gelu",
        "act != \"relu\"", "act != f32", "act == (a ? gelu : relu)", "(b ? f16 : f32) == dtype"}) {
    CHECK_MESSAGE(value(truth) == "true", truth);
  }
  CHECK(value("a ? f32 : dtype") == "f32");
  CHECK(value("a < 0 ? act : 'none'") == "none");
  CHECK(value("sizeof(dtype) + sizeof(a ? i64 : u8)") == "10");
  CHECK(value("sizeof(f4e2m1) * 10 + bits(f4e2m1)") == "14");
  CHECK_REFUSED(value("act == 'rleu'"), "did you mean 'relu'?");
  CHECK_REFUSED(value("sizeof(f17)"), "unknown dtype 'f17'");
  CHECK_REFUSED(value("dtype == act"), "expected dtype, found choice");
  CHECK_REFUSED(value("dtype + 1"), "expected a number, found a dtype");
  CHECK_REFUSED(value("dtype < f32"), "expected a number");
}

TEST_CASE("a malformed expression says what is wrong") {
  Calculator value;
  CHECK_REFUSED(value(""), "expected a value at the end");
  CHECK_REFUSED(value("(a"), "expected ')' at the end");
  CHECK_REFUSED(value("a = 1"), "expected an operator, found '=' at character 3");
  CHECK_REFUSED(value("epss + 1"), "unknown name 'epss' (did you mean 'eps'?)");
  CHECK_REFUSED(value("ceildiv(a, 2)"), "did you mean 'ceil_div'?");
  CHECK_REFUSED(value("ceil_div(a)"), "ceil_div takes 2 arguments, not 1");
  CHECK_REFUSED(value("sizeof(f16, f32)"), "sizeof takes 1 argument, not 2");
  CHECK_REFUSED(value("010"), "octal");
  CHECK_REFUSED(value("9223372036854775808"), "not a number that fits 64 bits");
}

TEST_CASE("an expression may reach its limits, and not pass them") {
  Calculator value;
  std::string sum = "10";
  while (sum.size() < 4096) sum += "+1";
  CHECK(value(sum) == "2057");
  CHECK_REFUSED(value(sum + "1"), "limit of 4096 characters");
  CHECK(value(std::string(64, '(') + "1" + std::string(64, ')')) == "1");
  CHECK_REFUSED(value(std::string(65, '(') + "1" + std::string(65, ')')), "limit of 64 levels");
  CHECK_REFUSED(value(std::string(4000, '!') + "1"), "limit of 64 levels");
}

}  // namespace
}  // namespace stoker::test
