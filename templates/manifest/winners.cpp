#include "templates/manifest/winners.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <span>
#include <string_view>
#include <utility>

#include "templates/manifest/definition.hpp"

namespace stoker::templates {
namespace {

using Definition = Template::Definition;
using Fault = Expression::Fault;

std::string_view specialization_of(const Definition& definition, const Scope& scope) {
  return {reinterpret_cast<const char*>(scope.slots.data()),
          definition.compiled_count * sizeof(std::int64_t)};
}

std::size_t hash_of(const Definition& definition, const Scope& scope) {
  return std::hash<std::string_view>()(specialization_of(definition, scope));
}

// The slots that share an expression with any of `slots`, in a tensor's dtype, condition or size.
std::uint64_t slots_beside(const Definition& definition, std::uint64_t slots) {
  std::uint64_t beside = 0;
  for_each_tensor_expression(definition, [&](const Expression& expression) {
    if ((expression.uses() & slots) != 0) beside |= expression.uses();
  });
  return beside;
}

// The params that do not affect what is compiled, not even through another param's default.
std::uint64_t unrendered_params(const Definition& definition) {
  std::uint64_t rendered = 0;
  for (const auto& section : definition.sections) {
    for (const Step& step : section) {
      const Code& code = step.code;
      rendered |= code.text.uses() | code.entry.uses();
      if (step.condition) rendered |= step.condition->uses();
      for (const TextTemplate& flag : code.flags) rendered |= flag.uses();
      for (const TextTemplate& flag : code.link_flags) rendered |= flag.uses();
      for (const auto& define : code.defines) rendered |= define.second.uses();
    }
  }
  const std::vector<std::size_t>& order = definition.default_order;
  for (auto slot = order.rbegin(); slot != order.rend(); ++slot) {
    if ((rendered & bit_of(*slot)) != 0) rendered |= definition.defaults[*slot]->uses();
  }
  return param_slots(definition) & ~rendered;
}

// Turns `tuned` from a copy of `usual` into the same call with the values of `choice`, and says
// whether the template takes that. `open` are the slots to work out anew.
Verdict substitute(const Definition& definition, const Scope& usual, std::uint64_t open,
                   const Scope& choice, Scope& tuned) {
  if (choice.bound == 0) return Verdict::yes;
  for (const std::size_t slot : definition.default_order) {
    if ((open & bit_of(slot)) == 0) continue;
    const Expression::Result result = is_bound(choice, slot)
                                          ? Expression::Result{choice.slots[slot]}
                                          : definition.defaults[slot]->evaluate(tuned);
    if (result.fault == Fault::unbound && slot >= definition.param_count) {
      tuned.bound &= ~bit_of(slot);
    } else if (result.fault != Fault::none || !definition.symbols[slot].allows(result.value)) {
      return Verdict::no;
    } else {
      assign(tuned, slot, result.value);
    }
  }
  Verdict verdict = takes_same_arguments(definition, usual, tuned);
  const std::uint64_t changed = differing_slots(usual, tuned);
  for (const Requirement& requirement : definition.requirements) {
    if ((requirement.condition.uses() & changed) == 0) continue;
    const Expression::Result result = requirement.condition.evaluate(tuned);
    if (result.fault == Fault::unbound) {
      verdict = std::min(verdict, Verdict::undecided);
    } else if (result.fault != Fault::none || result.value == 0) {
      return Verdict::no;
    }
  }
  return verdict;
}

}  // namespace

// Distance is a product of ratios, not a sum of logarithms: every machine rounds those alike, so a
// plan and a live call never disagree about a size that lies halfway.
const Winners::Point& Winners::Band::nearest(const Scope& call) const {
  const Point* best = &points.front();
  double least = std::numeric_limits<double>::infinity();
  for (const Point& point : points) {
    double distance = 1;
    for (std::uint64_t dims = deciding_dims & call.bound; dims != 0; dims &= dims - 1) {
      const int slot = std::countr_zero(dims);
      const double a = std::max<std::int64_t>(call.slots[slot], 1);
      const double b = std::max<std::int64_t>(point.measured.slots[slot], 1);
      distance *= std::max(a, b) / std::min(a, b);
    }
    if (distance < least) {
      least = distance;
      best = &point;
    }
  }
  return *best;
}

void Winners::add(const TuningSpace& space, const TextValues& choice) {
  const Definition& definition = space.untuned().definition();
  const Point point{space.usual(), space.read(choice)};
  steered_ = steered_slots(definition);
  unrendered_ = unrendered_params(definition);
  auto* band = const_cast<Band*>(band_of(definition, point.measured, space.given_slots()));
  if (band == nullptr) {
    const std::uint64_t open = steered_ & ~space.given_slots() & param_slots(definition);
    band = &bands_.emplace(hash_of(definition, point.measured), Band{open})->second;
  }
  const std::uint64_t dims = dim_slots(definition);
  for (const Point& other : band->points)
    band->deciding_dims |= differing_slots(point.measured, other.measured) & dims;
  uses_ |= band->deciding_dims | slots_beside(definition, steered_);
  const auto is_smaller = [&](const Point& other) {
    const std::uint64_t differing = differing_slots(point.measured, other.measured) & dims;
    const int first = std::countr_zero(differing);
    return differing != 0 && other.measured.slots[first] < point.measured.slots[first];
  };
  band->points.insert(std::ranges::find_if(band->points, is_smaller), point);
}

const Winners::Band* Winners::band_of(const Definition& definition, const Scope& usual,
                                      std::uint64_t given) const {
  const std::uint64_t open = steered_ & ~given & param_slots(definition);
  if (open == 0) return nullptr;
  for (auto [at, end] = bands_.equal_range(hash_of(definition, usual)); at != end; ++at) {
    const Band& band = at->second;
    if (band.open == open && specialization_of(definition, band.points.front().measured) ==
                                 specialization_of(definition, usual)) {
      return &band;
    }
  }
  return nullptr;
}

void Winners::apply(const Definition& definition, Scope& usual, std::uint64_t given) const {
  const Band* band = band_of(definition, usual, given);
  if (band == nullptr) return;
  Scope tuned = usual;
  const Scope& choice = band->nearest(usual).choice;
  if (substitute(definition, usual, steered_ & ~given, choice, tuned) == Verdict::yes)
    usual = tuned;
}

void Winners::for_each_outcome(const Definition& definition, const Scope& usual,
                               std::uint64_t given, const std::function<void(const Scope&)>& visit,
                               bool any_dims) const {
  const Band* band = band_of(definition, usual, given);
  if (band == nullptr) return visit(usual);
  const bool is_decided = !any_dims && (band->deciding_dims & ~usual.bound) == 0;
  for (const Point& point : is_decided ? std::span(&band->nearest(usual), 1) : band->points) {
    Scope tuned = usual;
    const Verdict verdict = substitute(definition, usual, steered_ & ~given, point.choice, tuned);
    if (verdict != Verdict::no) visit(tuned);
    if (verdict != Verdict::yes) visit(usual);
  }
}

void Winners::for_each_planned(const Definition& definition, const Scope& usual,
                               std::uint64_t given,
                               const std::function<void(const Scope&)>& visit) const {
  for_each_outcome(definition, usual, given, visit);
  if ((given & steered_ & unrendered_) == 0) return;
  visit(usual);  // Some of those calls may have no winner.
  for (const auto& [hash, band] : bands_) {
    Scope call = usual;
    for (std::uint64_t slots = unrendered_; slots != 0; slots &= slots - 1) {
      const int slot = std::countr_zero(slots);
      assign(call, slot, band.points.front().measured.slots[slot]);
    }
    const std::uint64_t call_given = (given | unrendered_) & ~(band.open & unrendered_);
    if (band_of(definition, call, call_given) == &band)
      for_each_outcome(definition, call, call_given, visit);
  }
}

}  // namespace stoker::templates
