#include "templates/manifest/tuning_space.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "templates/expression/limits.hpp"
#include "templates/manifest/definition.hpp"

namespace stoker::templates {
namespace {

using Definition = Template::Definition;
using Fault = Expression::Fault;

std::uint64_t tunable_slots(const Definition& definition) {
  std::uint64_t slots = 0;
  for (std::size_t slot = 0; slot < definition.param_count; ++slot) {
    if (!definition.tune[slot].empty() && definition.defaults[slot]) slots |= bit_of(slot);
  }
  return slots;
}

std::string extent_text(const Dim3& extent) {
  return fmt::format("{},{},{}", extent.x, extent.y, extent.z);
}

}  // namespace

std::uint64_t param_slots(const Definition& definition) {
  return bit_of(definition.param_count) - 1;
}

std::uint64_t dim_slots(const Definition& definition) {
  std::uint64_t slots = 0;
  for (std::size_t slot = 0; slot < definition.symbols.size(); ++slot) {
    if (definition.symbols[slot].role == Variable::Role::dim && slot != definition.pass_slot)
      slots |= bit_of(slot);
  }
  return slots;
}

std::uint64_t steered_slots(const Definition& definition) {
  std::uint64_t slots = tunable_slots(definition);
  for (const std::size_t slot : definition.default_order) {
    if ((definition.defaults[slot]->uses() & slots) != 0) slots |= bit_of(slot);
  }
  return slots;
}

std::uint64_t differing_slots(const Scope& a, const Scope& b) {
  std::uint64_t differing = a.bound ^ b.bound;
  for (std::uint64_t both = a.bound & b.bound; both != 0; both &= both - 1) {
    const int slot = std::countr_zero(both);
    if (a.slots[slot] != b.slots[slot]) differing |= bit_of(slot);
  }
  return differing;
}

void for_each_tensor_expression(const Definition& definition,
                                const std::function<void(const Expression&)>& visit) {
  if (!definition.args) return;
  for (const ArgumentSpec& spec : *definition.args) {
    if (spec.kind != ArgumentKind::tensor || spec.access == Access::workspace) continue;
    visit(*spec.dtype);
    if (spec.condition) visit(*spec.condition);
    if (spec.shape) std::ranges::for_each(*spec.shape, std::ref(visit));
    if (spec.strides) std::ranges::for_each(*spec.strides, std::ref(visit));
  }
}

Verdict takes_same_arguments(const Definition& definition, const Scope& a, const Scope& b) {
  Verdict verdict = Verdict::yes;
  const std::uint64_t changed = differing_slots(a, b);
  const auto compare = [&](const Expression& expression) {
    if ((expression.uses() & changed) == 0) return;
    const Expression::Result first = expression.evaluate(a);
    const Expression::Result second = expression.evaluate(b);
    if (first.fault == Fault::unbound || second.fault == Fault::unbound) {
      verdict = std::min(verdict, Verdict::undecided);
    } else if (first.fault != second.fault || first.value != second.value) {
      verdict = Verdict::no;
    }
  };
  for_each_tensor_expression(definition, std::ref(compare));
  return verdict;
}

TuningSpace::TuningSpace(const Template& untuned, const Facts& facts, Values values)
    : untuned_(untuned), usual_(untuned.scope(facts)) {
  const Definition& definition = untuned_.definition();
  const std::uint64_t steered = steered_slots(definition);
  untuned_.bind(usual_, values);
  if (usual_.step != 0)
    definition.fail("the steps of a call are tuned together, so leave out 'step'");
  for (std::uint64_t slots = definition.example.bound & ~usual_.bound & ~steered; slots != 0;
       slots &= slots - 1) {
    const int slot = std::countr_zero(slots);
    assign(usual_, slot, definition.example.slots[slot]);
  }
  given_ = usual_.bound | (param_slots(definition) & ~steered);
  tuned_ = tunable_slots(definition) & ~given_;
  if (tuned_ == 0) {
    definition.fail(steered == 0 ? "nothing to tune: no param has both \"tune\" and a default"
                                 : "nothing to tune: each param with \"tune\" is given a value");
  }
  untuned_.specialize(usual_);
}

TextValues TuningSpace::shape() const {
  const Definition& definition = untuned_.definition();
  return definition.symbols.texts(usual_,
                                  given_ & (param_slots(definition) | dim_slots(definition)));
}

TextValues TuningSpace::given() const {
  return untuned_.definition().symbols.texts(usual_, given_);
}

std::vector<TextValues> TuningSpace::candidates() const {
  const Definition& definition = untuned_.definition();
  std::vector<Scope> combinations = {usual_};
  for (std::uint64_t slots = tuned_; slots != 0; slots &= slots - 1) {
    const int slot = std::countr_zero(slots);
    if (combinations.size() * definition.tune[slot].size() > limits::kCandidates) {
      definition.fail(
          fmt::format("over the limit of {} candidates; give some of the tuned params a value",
                      limits::kCandidates));
    }
    for (Scope combination : std::exchange(combinations, {})) {
      for (const std::int64_t value : definition.tune[slot]) {
        assign(combination, slot, value);
        combinations.push_back(combination);
      }
    }
  }
  std::vector<TextValues> candidates = {definition.symbols.texts(usual_, tuned_)};
  for (const Scope& combination : combinations) {
    if (differing_slots(combination, usual_) != 0)
      candidates.push_back(definition.symbols.texts(combination, tuned_));
  }
  return candidates;
}

Scope TuningSpace::read(const TextValues& candidate) const {
  const Definition& definition = untuned_.definition();
  Scope choice;
  untuned_.bind(choice, borrow(candidate));
  for (std::uint64_t slots = choice.bound; slots != 0; slots &= slots - 1) {
    const int slot = std::countr_zero(slots);
    if ((tuned_ & bit_of(slot)) == 0 ||
        std::ranges::count(definition.tune[slot], choice.slots[slot]) == 0) {
      definition.fail("the template has no tuning candidate" +
                      definition.symbols.with_values(choice, bit_of(slot)));
    }
  }
  return choice;
}

Scope TuningSpace::with(const TextValues& candidate) const {
  Scope call = usual_;
  call.bound &= given_;
  untuned_.bind(call, borrow(candidate));
  untuned_.specialize(call);
  if (takes_same_arguments(untuned_.definition(), usual_, call) != Verdict::yes)
    untuned_.definition().fail("this candidate needs other tensors than the default does");
  return call;
}

std::string TuningSpace::launch_text(const Scope& call, Section section) const {
  const Definition& definition = untuned_.definition();
  std::string text;
  for (Scope& scope : untuned_.steps(call)) {
    untuned_.bind_leading(scope);
    if (!untuned_.runs(scope, section)) continue;
    text += untuned_.step_name(scope);
    for (int pass = 0; pass < untuned_.passes(scope, section); ++pass) {
      untuned_.set_pass(scope, pass);
      LaunchConfig config;
      untuned_.shape_launch(scope, section, config);
      text += fmt::format("{} {} {} {} {} {};", extent_text(config.grid), extent_text(config.block),
                          extent_text(config.cluster), config.shared_bytes, config.cooperative,
                          config.dependent);
      for (const ParameterSpec& parameter : definition.step(scope, section).parameters) {
        if (parameter.value) text += fmt::format("{};", parameter.value->evaluate(scope).value);
      }
    }
  }
  if (!definition.args) return text;
  for (const ArgumentSpec& spec : *definition.args) {
    if (spec.kind != ArgumentKind::scalar) continue;
    const auto& preset = definition.defaults[spec.slot];
    text += fmt::format(" {}", is_bound(call, spec.slot) ? call.slots[spec.slot]
                               : preset                  ? preset->evaluate(call).value
                                                         : 0);
  }
  return text;
}

}  // namespace stoker::templates
