// Takes a request that a store has recorded through today's template.

#include <algorithm>

#include <stoker/error.hpp>

#include "templates/manifest/definition.hpp"

namespace stoker::templates {
namespace {

using Definition = Template::Definition;

// Recognizes a fallback kernel by the template's `fallback` values, which no request may give.
bool is_fallback_kernel(const Definition& definition, const TextValues& params) {
  const TextValues general =
      definition.symbols.texts(definition.fallback, definition.fallback.bound);
  return !general.empty() && std::ranges::all_of(general, [&](const auto& value) {
    return std::ranges::count(params, value) > 0;
  });
}

// Skips names that the template no longer has. Current facts override the recorded ones.
void bind_known(const Definition& definition, Scope& scope, const TextValues& values) {
  for (const auto& [name, text] : values) {
    const auto slot = definition.symbols.find(name);
    if (slot && !is_bound(scope, *slot)) definition.bind(scope, *slot, text);
  }
}

// `scope` is as a failed specialize() has left it.
bool lacks_fact(const Definition& definition, const Scope& scope) {
  return std::ranges::any_of(definition.default_order, [&](std::size_t slot) {
    if (is_bound(scope, slot)) return false;
    const Expression::Result result = definition.defaults[slot]->evaluate(scope);
    return result.fault == Expression::Fault::unbound &&
           definition.symbols[result.slot].name.starts_with("device.");
  });
}

// The params of a fallback kernel before the fallback's replace them. A default is worked out again
// unless it depends on a replaced param, whose requested value is no longer known.
void bind_fallback_kernel(const Definition& definition, Scope& scope, const TextValues& inputs,
                          const TextValues& params) {
  std::uint64_t unknown = definition.fallback.bound;
  scope.bound |= unknown;
  bind_known(definition, scope, inputs);
  for (const std::size_t slot : definition.default_order) {
    if (is_bound(scope, slot)) continue;
    const Expression& expression = *definition.defaults[slot];
    const Expression::Result result = expression.evaluate(scope);
    if ((expression.uses() & unknown) == 0 && result.fault == Expression::Fault::none &&
        definition.symbols[slot].allows(result.value)) {
      assign(scope, slot, result.value);
      scope.defaulted |= bit_of(slot);
    } else {
      unknown |= bit_of(slot);
    }
  }
  bind_known(definition, scope, params);
}

}  // namespace

TextValues Template::inputs(const Scope& specialized) const {
  const Symbols& symbols = definition_->symbols;
  // A scalar counts only if a default names it. Others may hold a caller's data.
  std::uint64_t slots = 0;
  for (const std::size_t slot : definition_->default_order) {
    slots |= definition_->defaults[slot]->uses();
  }
  for (std::size_t slot = 0; slot < symbols.size(); ++slot) {
    if (symbols[slot].role != Variable::Role::scalar) slots |= bit_of(slot);
    if (symbols[slot].name.starts_with("target.")) slots &= ~bit_of(slot);
  }
  return symbols.texts(specialized, slots & ~specialized.defaulted);
}

std::variant<Scope, std::string> Template::replay(const TextValues& inputs,
                                                  const TextValues& params,
                                                  const Facts& facts) const {
  const Definition& definition = *definition_;
  std::string refusal;
  // If the defaults cannot be worked out again, as when one names a dim that it did not then, the
  // params stay as they were.
  for (const bool keeps_params : {false, true}) {
    Scope result = scope(facts);
    try {
      bind_known(definition, result, inputs);
      if (keeps_params) bind_known(definition, result, params);
    } catch (const InputError& error) {
      if (refusal.empty()) refusal = error.what();
      break;
    }
    try {
      specialize(result);
      return result;
    } catch (const InputError& error) {
      if (lacks_fact(definition, result)) throw;
      if (refusal.empty()) refusal = error.what();
    }
  }
  if (!is_fallback_kernel(definition, params)) return refusal;

  Scope general = scope(facts);
  try {
    bind_fallback_kernel(definition, general, inputs, params);
  } catch (const InputError& error) {
    return error.what();
  }
  const std::uint64_t all_params = bit_of(definition.param_count) - 1;
  if ((general.bound & all_params) != all_params) return refusal;
  return fallback(general);
}

}  // namespace stoker::templates
