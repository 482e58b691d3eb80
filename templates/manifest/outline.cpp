// The parts of a Template that describe a specialization to tools.

#include <algorithm>

#include <stoker/outline.hpp>

#include "templates/manifest/definition.hpp"

namespace stoker::templates {
namespace {

using Definition = Template::Definition;

std::optional<std::int64_t> value_of(const Expression& expression, const Scope& scope,
                                     const Symbols& symbols) {
  if (expression.evaluate(scope).fault == Expression::Fault::unbound) return std::nullopt;
  return expression.value(scope, symbols);
}

KernelOutline::Arg outline_number(const Symbols& symbols, const ParameterSpec& number,
                                  const Scope& scope, std::uint64_t fixed) {
  KernelOutline::Arg arg{.name = number.value->text(), .kind = ArgumentKind::scalar};
  if (const auto dtype = value_of(*number.dtype, scope, symbols))
    arg.dtype = static_cast<DType>(*dtype);
  if ((number.value->uses() & ~fixed) == 0 && number.value->type() != Type::real)
    arg.value = value_of(*number.value, scope, symbols);
  return arg;
}

KernelOutline::Arg outline_arg(const Definition& definition, const ParameterSpec& parameter,
                               const Scope& scope, std::uint64_t fixed) {
  if (parameter.zero_bytes != 0)
    return {.name = "zeros", .kind = ArgumentKind::bytes, .size = parameter.zero_bytes};
  if (!parameter.argument) return outline_number(definition.symbols, parameter, scope, fixed);
  const ArgumentSpec& spec = (*definition.args)[*parameter.argument];
  // The outline is of what the kernel receives.
  if (parameter.map)
    return {.name = spec.name, .kind = ArgumentKind::bytes, .size = sizeof(TensorMap)};
  KernelOutline::Arg arg{
      .name = spec.name, .kind = spec.kind, .access = spec.access, .size = spec.size};
  if (const auto dtype =
          spec.dtype ? value_of(*spec.dtype, scope, definition.symbols) : std::nullopt)
    arg.dtype = static_cast<DType>(*dtype);
  if (spec.kind == ArgumentKind::scalar && (fixed & scope.bound & bit_of(spec.slot)) != 0 &&
      definition.symbols[spec.slot].type != Type::real) {
    arg.value = scope.slots[spec.slot];
  }
  return arg;
}

KernelOutline::Launch outline_launch(const Launch& launch, const Scope& scope,
                                     const Symbols& symbols, std::uint64_t fixed) {
  const auto size = [&](const Expression& expression) {
    return KernelOutline::Size{value_of(expression, scope, symbols),
                               (expression.uses() & ~fixed) != 0};
  };
  const auto extent = [&](const std::vector<Expression>& axes) {
    std::array<KernelOutline::Size, 3> sizes = {{{1}, {1}, {1}}};
    std::ranges::transform(axes, sizes.begin(), size);
    return sizes;
  };
  return {extent(launch.grid), extent(launch.block), extent(launch.cluster),
          launch.shared_bytes ? size(*launch.shared_bytes) : KernelOutline::Size{0}};
}

}  // namespace

void Template::bind_example(Scope& scope) const {
  const Scope& example = definition_->example;
  for (std::size_t slot = 0; slot < definition_->symbols.size(); ++slot) {
    if (is_bound(example, slot) && !is_bound(scope, slot)) assign(scope, slot, example.slots[slot]);
  }
}

KernelOutline Template::outline(const Scope& specialized, const Scope& given, Section section,
                                bool is_fallback) const {
  const Definition& definition = *definition_;
  const Symbols& symbols = definition.symbols;
  const Step& step = definition.step(specialized, section);
  KernelOutline outline{.manifest = definition.manifest, .step = step.name};
  const std::uint64_t fixed = given.bound | (bit_of(definition.compiled_count) - 1);
  if (definition.args) {
    outline.args.emplace();
    // A fallback kernel serves every value of the params that it replaces.
    for (const ParameterSpec& parameter : step.parameters)
      outline.args->push_back(
          outline_arg(definition, parameter, specialized, is_fallback ? 0 : fixed));
  }

  const Launch& launch = step.launch;
  if (launch.grid.empty()) return outline;
  Scope scope = is_fallback ? fallback(specialized) : specialized;
  // A step's launch shape need not make sense for a call that skips the step.
  if (step.condition && value_of(*step.condition, scope, symbols) == 0) return outline;
  const bool counted = launch.passes && value_of(*launch.passes, scope, symbols);
  const std::uint64_t pass_bit = definition.pass_slot ? bit_of(*definition.pass_slot) : 0;
  for (int pass = 0; pass < std::max(1, counted ? passes(scope, section) : 1); ++pass) {
    set_pass(scope, pass);
    outline.launches.push_back(outline_launch(launch, scope, symbols, fixed | pass_bit));
  }
  return outline;
}

}  // namespace stoker::templates
