#include "templates/manifest/arguments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "base/text.hpp"
#include "templates/expression/scalar.hpp"
#include "templates/manifest/strides.hpp"

namespace stoker::templates {
namespace {

using Shape = std::span<const std::int64_t>;

std::string text_of(Shape shape) {
  std::vector<std::string> sizes;
  for (const std::int64_t size : shape) sizes.push_back(std::to_string(size));
  return fmt::format("[{}]", join(sizes, ", "));
}

// "[rows, cols], with cols=8"
std::string expected_text(const Definition& definition, const Scope& scope,
                          const std::vector<Expression>& expressions, std::string_view mark = {}) {
  std::vector<std::string> texts;
  std::uint64_t uses = 0;
  for (const Expression& expression : expressions) {
    texts.push_back(expression.text());
    uses |= expression.uses();
  }
  return fmt::format("[{}{}]{}", mark, join(texts, ", "),
                     definition.symbols.with_values(scope, uses));
}

[[noreturn]] void fail_for_shape(const Definition& definition, const Scope& scope,
                                 const ArgumentSpec& spec, Shape shape) {
  definition.fail(
      fmt::format("tensor '{}' has shape {}; expected {}", spec.name, text_of(shape),
                  expected_text(definition, scope, *spec.shape, spec.has_any_rank ? "*" : "")));
}

[[noreturn]] void fail_for_strides(const Definition& definition, const ArgumentSpec& spec,
                                   const Tensor& tensor, std::string_view expected) {
  std::vector<std::int64_t> strides(tensor.shape().size());
  for (std::size_t axis = 0; axis < strides.size(); ++axis) strides[axis] = tensor.stride(axis);
  definition.fail(
      fmt::format("tensor '{}' is not contiguous: it has shape {} and strides {}; expected {}",
                  spec.name, text_of(tensor.shape()), text_of(strides), expected));
}

void check_strides(const Definition& definition, const ArgumentSpec& spec, const Tensor& tensor) {
  if (tensor.is_dense()) return;
  if (!spec.strides) fail_for_strides(definition, spec, tensor, "a dense, row-major tensor");
  if (!extent_of(tensor)) fail_for_strides(definition, spec, tensor, "strides from 0 up");
  if (spec.access != Access::in && repeats_elements(tensor))
    fail_for_strides(definition, spec, tensor, "an output with memory for each element");
}

// Holds a tensor's dtype, then each of its sizes and strides, to fits(expression, actual value).
template <typename Fits>
void compare(const Definition& definition, const Scope& scope, const ArgumentSpec& spec,
             const Tensor& given, Fits fits) {
  if (!fits(*spec.dtype, Value(given.dtype()))) {
    definition.fail(fmt::format("tensor '{}' has dtype {}; expected {}", spec.name,
                                name_of(given.dtype()),
                                name_of(dtype_of(definition, scope, spec))));
  }
  check_strides(definition, spec, given);
  if (!spec.shape) return;
  const std::size_t rank = spec.shape->size();
  const bool merges = spec.has_any_rank && given.shape().size() + 1 >= rank;
  const std::optional<Tensor> tensor = merges ? with_rank(given, rank) : given;
  if (!tensor && !given.is_dense()) {
    fail_for_strides(definition, spec, given,
                     fmt::format("leading dimensions that can be viewed as one, '{}'",
                                 spec.shape->front().text()));
  }
  const auto size_fits = [&](const Expression& size, std::int64_t actual) {
    return actual >= 0 && fits(size, Value(actual));
  };
  if (!tensor || !std::ranges::equal(*spec.shape, tensor->shape(), size_fits))
    fail_for_shape(definition, scope, spec, given.shape());
  for (std::size_t axis = 0; spec.strides && axis < rank; ++axis) {
    const bool fitted = fits((*spec.strides)[axis], Value(tensor->stride(axis)));
    // A stride that no element depends on may give a dim its value, but contradicts nothing.
    if (fitted || tensor->shape()[axis] == 1 || extent_of(given) == 0) continue;
    fail_for_strides(definition, spec, given,
                     "strides " + expected_text(definition, scope, *spec.strides));
  }
}

void check_tensor(const Definition& definition, const Scope& scope, const ArgumentSpec& spec,
                  const Tensor& tensor) {
  compare(definition, scope, spec, tensor, [&](const Expression& expression, const Value& actual) {
    return expression.value(scope, definition.symbols) == actual.integer();
  });
}

void check_presence(const Definition& definition, const Scope& scope, const ArgumentSpec& spec,
                    bool is_given) {
  if (is_given == is_wanted(definition, scope, spec)) return;
  if (!spec.condition)
    fail_for_call(definition, fmt::format("argument '{}' is missing", spec.name));
  definition.fail(fmt::format("tensor '{}' is {}, but '{}' is {}{}", spec.name,
                              is_given ? "given" : "missing", spec.condition->text(), !is_given,
                              definition.symbols.with_values(scope, spec.condition->uses())));
}

}  // namespace

void fail_for_call(const Definition& definition, std::string_view problem) {
  std::vector<std::string> wanted;
  for (const ArgumentSpec& spec : *definition.args) {
    if (spec.is_implied || spec.is_persistent()) continue;
    wanted.push_back(fmt::format("{} {}{}", kKindNames[static_cast<int>(spec.kind)], spec.name,
                                 spec.condition ? " if " + spec.condition->text() : ""));
  }
  definition.fail(fmt::format("{}; a call takes ({})", problem, join(wanted, ", ")));
}

const std::vector<ArgumentSpec>& args_of(const Definition& definition) {
  if (!definition.args) {
    definition.fail("the template has no \"args\", so its kernel takes raw arguments only");
  }
  return *definition.args;
}

DType dtype_of(const Definition& definition, const Scope& scope, const ArgumentSpec& spec) {
  return static_cast<DType>(spec.dtype->value(scope, definition.symbols));
}

std::uint64_t stride_dims(const Definition& definition, const ArgumentSpec& spec) {
  std::uint64_t slots = 0;
  for (std::size_t axis = 0; spec.strides && axis < spec.strides->size(); ++axis) {
    const auto slot = (*spec.strides)[axis].bare_slot();
    if (slot && definition.symbols[*slot].role == Variable::Role::dim) slots |= bit_of(*slot);
  }
  return slots;
}

void bind_zeros(Scope& scope, std::uint64_t slots) {
  for (slots &= ~scope.bound; slots != 0; slots &= slots - 1)
    assign(scope, std::countr_zero(slots), 0);
}

bool is_wanted(const Definition& definition, const Scope& scope, const ArgumentSpec& spec) {
  return !spec.condition || spec.condition->value(scope, definition.symbols) != 0;
}

void infer_presence(const Definition& definition, Scope& scope, const ArgumentSpec& spec,
                    bool is_given) {
  const auto slot = spec.condition ? spec.condition->bare_slot() : std::nullopt;
  if (slot && definition.symbols[*slot].type == Type::boolean && !is_bound(scope, *slot)) {
    definition.bind(scope, *slot, is_given);
  }
  if (!spec.condition || (spec.condition->uses() & ~scope.bound) == 0) {
    check_presence(definition, scope, spec, is_given);
  }
}

void infer_from(const Definition& definition, Scope& scope, const ArgumentSpec& spec,
                const Tensor& tensor) {
  const Symbols& symbols = definition.symbols;
  compare(definition, scope, spec, tensor, [&](const Expression& expression, const Value& actual) {
    if ((expression.uses() & ~scope.bound) == 0) {
      return expression.value(scope, symbols) == actual.integer();
    }
    const auto slot = expression.bare_slot();
    if (!slot || symbols[*slot].role == Variable::Role::fact) return true;
    if (!symbols[*slot].allows(actual.integer())) {
      definition.fail(
          fmt::format("tensor '{}': {}", spec.name, symbols.refusal(symbols[*slot], actual)));
    }
    assign(scope, *slot, actual.integer());
    return true;
  });
}

std::int64_t scalar_value(const Definition& definition, const Scope& scope,
                          const ArgumentSpec& spec) {
  if (is_bound(scope, spec.slot)) return scope.slots[spec.slot];
  const auto& expression = definition.defaults[spec.slot];
  if (!expression) definition.fail("no value for " + definition.symbols[spec.slot].title());
  return expression->value(scope, definition.symbols);
}

std::uint64_t encode(const Definition& definition, const ArgumentSpec& spec, std::int64_t value,
                     DType dtype) {
  const Variable& variable = definition.symbols[spec.slot];
  if (variable.is_unsigned) return value;
  const auto bits = variable.type == Type::real ? encode_real(as_real(value), dtype)
                                                : encode_integer(value, dtype);
  if (!bits) {
    definition.fail(fmt::format("scalar '{}' is {}, which does not fit {}", spec.name,
                                definition.symbols.text(variable, value), name_of(dtype)));
  }
  return *bits;
}

std::int64_t size_within(const Expression& expression, const Scope& scope, const Symbols& symbols,
                         std::int64_t least, std::int64_t most) {
  const std::int64_t size = expression.value(scope, symbols);
  if (size < least || size > most) {
    expression.fail(fmt::format("'{}' is {}{}; expected {} to {}", expression.text(), size,
                                symbols.with_values(scope, expression.uses()), least, most));
  }
  return size;
}

Tensor wanted_tensor(const Definition& definition, const Scope& scope, const ArgumentSpec& spec) {
  if (!spec.shape) {
    definition.fail(fmt::format("tensor '{}' has no \"shape\", so it must be given", spec.name));
  }
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  std::array<std::int64_t, Tensor::kMaxRank> sizes;
  std::ranges::transform(*spec.shape, sizes.begin(), [&](const Expression& size) {
    return size_within(size, scope, definition.symbols, 0, kMost);
  });
  const Shape shape(sizes.data(), spec.shape->size());
  const DType dtype = dtype_of(definition, scope, spec);
  if (!extent_of({nullptr, dtype, shape})) {
    definition.fail(fmt::format("tensor '{}' of shape {} is too large", spec.name, text_of(shape)));
  }
  return {nullptr, dtype, shape};
}

std::size_t wanted_bytes(const Definition& definition, const Scope& scope,
                         const ArgumentSpec& spec) {
  if (!is_wanted(definition, scope, spec)) return 0;
  return *extent_of(wanted_tensor(definition, scope, spec));
}

std::size_t check_given(const Definition& definition, const Scope& scope, const ArgumentSpec& spec,
                        const Tensor* tensor) {
  const std::size_t given = tensor ? extent_of(*tensor).value_or(0) : 0;
  if (spec.access != Access::workspace) {
    check_presence(definition, scope, spec, tensor != nullptr);
    if (tensor) check_tensor(definition, scope, spec, *tensor);
    return given;
  }
  if (tensor) check_strides(definition, spec, *tensor);
  const std::size_t wanted = wanted_bytes(definition, scope, spec);
  if (given < wanted) {
    definition.fail(
        fmt::format("workspace '{}' has {} bytes; expected at least {}", spec.name, given, wanted));
  }
  return wanted;
}

}  // namespace stoker::templates
