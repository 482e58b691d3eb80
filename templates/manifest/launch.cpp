// The parts of a Template that say which kernels a call launches, with what shape and parameters.

#include <fmt/core.h>

#include <limits>

#include "templates/expression/scalar.hpp"
#include "templates/manifest/arguments.hpp"

namespace stoker::templates {
namespace {

// The slots that are the same in every call of a specialization on one target.
std::uint64_t fixed_slots(const Definition& definition) {
  std::uint64_t slots = bit_of(definition.compiled_count) - 1;
  for (std::size_t slot = definition.compiled_count; slot < definition.symbols.size(); ++slot) {
    if (definition.symbols[slot].name.starts_with("target.")) slots |= bit_of(slot);
  }
  return slots;
}

KernelParameter number_parameter(const Definition& definition, const Scope& scope,
                                 const ParameterSpec& spec) {
  const Symbols& symbols = definition.symbols;
  const auto dtype = static_cast<DType>(spec.dtype->value(scope, symbols));
  const Expression& expression = *spec.value;
  const std::int64_t value = expression.value(scope, symbols);
  const auto bits = expression.type() == Type::real ? encode_real(as_real(value), dtype)
                                                    : encode_integer(value, dtype);
  if (!bits) {
    expression.fail(fmt::format("'{}' is {}{}, which does not fit {}", expression.text(),
                                symbols.text(expression.type(), value),
                                symbols.with_values(scope, expression.uses()), name_of(dtype)));
  }
  return {.kind = KernelParameter::Kind::number,
          .size = static_cast<std::uint32_t>((bits_of(dtype) + 7) / 8),
          .number = *bits};
}

}  // namespace

std::vector<Scope> Template::steps(const Scope& specialized) const {
  const Definition& definition = *definition_;
  if (!definition.stepped || specialized.step != 0) return {specialized};
  Scope fixed = specialized;
  fixed.bound &= fixed_slots(definition);
  std::vector<Scope> steps;
  std::uint64_t uses = 0;
  for (fixed.step = 1; fixed.step <= step_count(); ++fixed.step) {
    if (const auto& condition = definition.step(fixed, *definition.stepped).condition) {
      uses |= condition->uses();
      const Expression::Result result = condition->evaluate(fixed);
      if (result.fault == Expression::Fault::none && result.value == 0) continue;
    }
    steps.emplace_back(specialized).step = fixed.step;
  }
  if (steps.empty()) {
    definition.fail(fmt::format("the \"if\" of every step is false{}, so there is no kernel",
                                definition.symbols.with_values(fixed, uses)));
  }
  return steps;
}

std::size_t Template::step_count() const {
  const auto& section = definition_->stepped;
  return section ? definition_->sections[static_cast<std::size_t>(*section)].size() : 0;
}

std::string_view Template::step_name(const Scope& scope) const {
  if (scope.step == 0) return {};
  return definition_->step(scope, *definition_->stepped).name;
}

bool Template::runs(const Scope& scope, Section section) const {
  const auto& condition = definition_->step(scope, section).condition;
  return !condition || condition->value(scope, definition_->symbols) != 0;
}

int Template::passes(const Scope& scope, Section section) const {
  const auto& passes = definition_->step(scope, section).launch.passes;
  return passes ? size_within(*passes, scope, definition_->symbols, 0, limits::kPasses) : 1;
}

void Template::set_pass(Scope& scope, int pass) const {
  if (definition_->pass_slot) assign(scope, *definition_->pass_slot, pass);
}

void Template::shape_launch(const Scope& scope, Section section, LaunchConfig& config) const {
  const Symbols& symbols = definition_->symbols;
  const Launch& launch = definition_->step(scope, section).launch;
  if (launch.grid.empty()) {
    definition_->fail(fmt::format("the template has no \"{}\", so a launch must give its own shape",
                                  section == Section::cuda ? "grid" : "blocks"));
  }
  const auto size = [&](const Expression& expression, std::int64_t least) -> std::uint32_t {
    return size_within(expression, scope, symbols, least,
                       std::numeric_limits<std::uint32_t>::max());
  };
  const auto extent = [&](const std::vector<Expression>& axes, std::int64_t least) {
    const auto axis = [&](std::size_t i) { return i < axes.size() ? size(axes[i], least) : 1; };
    return Dim3{axis(0), axis(1), axis(2)};
  };
  const auto holds = [&](const std::optional<Expression>& mode) {
    return mode && mode->value(scope, symbols) != 0;
  };
  config.grid = extent(launch.grid, 0);
  // An empty launch may have an empty block too, as with "min(rows, 128)".
  const bool is_empty = config.grid.x == 0 || config.grid.y == 0 || config.grid.z == 0;
  config.block = extent(launch.block, is_empty ? 0 : 1);
  config.cluster = extent(launch.cluster, is_empty ? 0 : 1);
  config.shared_bytes = launch.shared_bytes ? size(*launch.shared_bytes, 0) : 0;
  config.cooperative = config.cooperative || holds(launch.cooperative);
  // Only the template knows whether its kernel waits for the one before it.
  if (launch.dependent) config.dependent = holds(launch.dependent);
}

std::size_t Template::parameter_count(const Scope& shaping, Section section) const {
  return definition_->step(shaping, section).parameters.size();
}

KernelParameter Template::parameter(std::size_t index, const Scope& scope, const Scope& shaping,
                                    Section section, std::span<const Argument> arguments,
                                    const PackedArguments& packed) const {
  using Kind = KernelParameter::Kind;
  const Definition& definition = *definition_;
  const ParameterSpec& parameter = definition.step(shaping, section).parameters[index];
  // To a launch, a struct of zeros is a wide number.
  if (parameter.zero_bytes != 0) return {Kind::number, parameter.zero_bytes};
  if (!parameter.argument) return number_parameter(definition, scope, parameter);
  const std::size_t i = *parameter.argument;
  const ArgumentSpec& spec = args_of(definition)[i];
  if (spec.kind == ArgumentKind::scalar)
    return {Kind::number, packed.sizes[i], i, packed.storage[i]};
  if (spec.kind == ArgumentKind::bytes) return {Kind::bytes, packed.sizes[i], i};
  if (!parameter.map) return {Kind::address, packed.sizes[i], i};

  KernelParameter result{Kind::map, sizeof(TensorMap), i};
  if (packed.extents[i] == 0) return result;
  // A workspace has the shape that the template gives it, whatever memory the caller passed.
  const Tensor tensor = spec.access == Access::workspace
                            ? wanted_tensor(definition, scope, spec)
                            : std::get<Tensor>(arguments[packed.places[i]]);
  result.map = map_shape(definition, shaping, spec.name, *parameter.map, tensor);
  return result;
}

}  // namespace stoker::templates
