// Expressions, and text with {{ }} and {% %}.

#include <limits>
#include <optional>

#include <stoker/error.hpp>

#include "templates/expression/text_template.hpp"
#include "tests/fuzz/targets/target.hpp"

namespace stoker::fuzz {
namespace {

using namespace templates;
using Limits = std::numeric_limits<std::int64_t>;

// Names with awkward values, and `u`, which has none.
struct World {
  World() {
    const auto add = [&](const char* name, Type type, std::int64_t value) {
      assign(scope, symbols.declare({name, Variable::Role::param, type}, name), value);
    };
    add("a", Type::integer, Limits::max());
    add("b", Type::integer, Limits::min());
    add("m", Type::integer, -1);
    add("n", Type::integer, 3);
    add("r", Type::real, from_real(1e308));
    add("t", Type::dtype, static_cast<std::int64_t>(DType::f4e2m1));
    add("on", Type::boolean, 1);
    symbols.declare({"u", Variable::Role::param}, "u");
  }

  Symbols symbols;
  Vocabulary vocabulary{symbols};
  Scope scope;
};

std::optional<Expression::Result> evaluate(const std::string& text) {
  World world;
  std::optional<Expression::Result> result;
  accepts<InputError>([&] {
    const Expression expression = Expression::parse(text, "fuzz", world.vocabulary);
    result = expression.evaluate(world.scope);
    if (result->fault != Expression::Fault::none)
      require(!expression.explain(*result, world.scope, world.symbols).empty(),
              "a fault has words");
  });
  return result;
}

bool run(std::string_view input) {
  const std::string text(input);
  const auto bare = evaluate(text);
  // The brackets may pass a limit, which is no finding.
  if (const auto bracketed = bare ? evaluate("(" + text + ")") : std::nullopt) {
    require(bare->fault == bracketed->fault &&
                (bare->fault != Expression::Fault::none || bare->value == bracketed->value),
            "brackets change nothing");
  }

  World world;
  const bool renders = accepts<InputError>([&] {
    const Dialect dialect{Section::cuda, [](DType dtype) { return name_of(dtype); }};
    const std::string rendered =
        TextTemplate::parse(input, TextTemplate::Origin::file, "fuzz", world.vocabulary)
            .render(world.scope, world.symbols, dialect);
    require(input.find('{') != std::string_view::npos || rendered == input, "plain text stays");
  });
  return bare || renders;
}

}  // namespace

Target expression_target() {
  return {{"min(a, n << 4) + ceil_div(b, n) * round_up(n, 0x10) % next_pow2(m)",
           "on && u > 1 || !(b / m) ? sizeof(t) ^ ~bits(bf16) : -b >> 63",
           "max(r * 10.5, 1e-6) != device.sm_count && t == f16",
           "{% for i in range(1, n * 2, 2) %}\nx[{{ i - m }}] = {{r}}f;\n{% endfor %}\n",
           "{% if n == 2 %}a{% elif on %}{{t}}{% else %}{{ 'w' }}{% endif %}",
           "{% for d in [f16, t] %}{{d}}{% raw %}{{1, 2}}{% endraw %}{% endfor %}"},
          run};
}

}  // namespace stoker::fuzz
