#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <limits>
#include <unordered_set>

#include <stoker/error.hpp>

#include "templates/expression/limits.hpp"
#include "templates/manifest/definition.hpp"
#include "templates/manifest/winners.hpp"

namespace stoker::templates {
namespace {

using Definition = Template::Definition;

constexpr std::uint64_t kCountless = std::numeric_limits<std::uint64_t>::max();

// These saturate.
std::uint64_t sum(std::uint64_t a, std::uint64_t b) {
  return __builtin_add_overflow(a, b, &a) ? kCountless : a;
}

std::uint64_t product(std::uint64_t a, std::uint64_t b) {
  return __builtin_mul_overflow(a, b, &a) ? kCountless : a;
}

std::uint64_t count_values(const Plan::Axis& axis) {
  if (axis.values.empty()) throw InputError(fmt::format("'{}' has no values", axis.name));
  std::uint64_t count = 0;
  for (const auto& value : axis.values) {
    const auto* range = std::get_if<Plan::Range>(&value);
    if (range && (range->step < 1 || range->to < range->from)) {
      throw InputError(fmt::format(
          "'{}' goes from {} to {} in steps of {}; a range must not end below its start, and its "
          "step is at least 1",
          axis.name, range->from, range->to, range->step));
    }
    const std::uint64_t steps =
        range ? (static_cast<std::uint64_t>(range->to) - range->from) / range->step : 0;
    count = sum(count, sum(steps, 1));
  }
  return count;
}

// The slots that specialize() reads, or that are part of its result.
std::uint64_t steering_slots(const Definition& definition) {
  std::uint64_t slots = bit_of(definition.compiled_count) - 1;
  for (const std::size_t slot : definition.default_order) {
    slots |= definition.defaults[slot]->uses();
  }
  for (const Requirement& requirement : definition.requirements) {
    slots |= requirement.condition.uses();
  }
  return slots;
}

// Steps through the values of one axis, like one wheel of an odometer.
class Wheel {
 public:
  Wheel(const Definition& definition, std::size_t slot, const Plan::Axis& axis)
      : definition_(&definition), slot_(slot) {
    for (const auto& value : axis.values) {
      if (const auto* range = std::get_if<Plan::Range>(&value)) {
        runs_.push_back({*range, true});
      } else {
        const std::int64_t held = definition.accept(slot, std::get<std::string>(value));
        runs_.push_back({{held, held}, false});
      }
    }
    at_ = runs_[0].range.from;
  }

  void set(Scope& scope) const {
    assign(scope, slot_, runs_[run_].is_range ? definition_->accept(slot_, at_) : at_);
  }

  // For a slot that cannot change the specialization. Its values then count only for their limits,
  // which hold for a whole range if they do at its ends.
  void stop_at_first() {
    for (const auto& [range, is_range] : runs_) {
      if (!is_range) continue;
      const auto span = static_cast<std::uint64_t>(range.to) - range.from;
      definition_->accept(slot_, range.from);
      definition_->accept(slot_, static_cast<std::int64_t>(range.to - span % range.step));
    }
    runs_.resize(1);
    runs_[0].range.to = runs_[0].range.from;
  }

  // False when it comes back to its first value.
  bool turn(Scope& scope) {
    const Plan::Range& range = runs_[run_].range;
    const bool run_ends = __builtin_add_overflow(at_, range.step, &at_) || at_ > range.to;
    if (run_ends) {
      run_ = (run_ + 1) % runs_.size();
      at_ = runs_[run_].range.from;
    }
    set(scope);
    return !run_ends || run_ != 0;
  }

 private:
  struct Run {
    Plan::Range range;
    bool is_range;  // Otherwise it is one value, already as its slot holds it.
  };

  const Definition* definition_;
  std::size_t slot_;
  std::vector<Run> runs_;
  std::size_t run_ = 0;
  std::int64_t at_;
};

class DistinctSet {
 public:
  // Whether `params` is new.
  bool insert(std::span<const std::int64_t> params) {
    const std::string_view key(reinterpret_cast<const char*>(params.data()), params.size_bytes());
    // Neighbours along a range mostly share their specialization.
    if (last_ != nullptr && *last_ == key) return false;
    const auto found = keys_.find(key);
    const bool is_new = found == keys_.end();
    if (is_new && keys_.size() == limits::kSpecializations) {
      throw InputError(
          fmt::format("over the limit of {} distinct kernels", limits::kSpecializations));
    }
    last_ = is_new ? &*keys_.emplace(key).first : &*found;
    return is_new;
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_set<std::string, Hash, std::equal_to<>> keys_;
  const std::string* last_ = nullptr;
};

// Says which item of the plan, and which of its combinations, an error is about.
template <typename Step, typename Detail>
auto within(const Plan::Sweep& sweep, Step step, Detail detail) {
  try {
    return step();
  } catch (const InputError& error) {
    const std::string place = (sweep.origin.empty() ? "a plan's item" : sweep.origin) + detail();
    throw InputError(fmt::format("{}: {}", place, error.what()));
  }
}

}  // namespace

std::uint64_t Template::enumerate(const Plan::Sweep& sweep, const Facts& facts,
                                  const std::function<void(const Scope&)>& visit,
                                  const std::function<void()>& poll) const {
  const Definition& definition = *definition_;
  Scope current = scope(facts);
  std::vector<Wheel> wheels;
  std::uint64_t swept = 0;

  const auto prepare = [&] {
    const std::uint64_t steering = steering_slots(definition) | (winners_ ? winners_->uses() : 0);
    std::uint64_t count = 1;
    std::uint64_t walked = 1;
    for (const Plan::Axis& axis : sweep.with) {
      const std::uint64_t values = count_values(axis);
      count = product(count, values);
      const auto slot = definition.slot_of(axis.name);
      if (!slot) continue;
      if ((swept & bit_of(*slot)) != 0)
        definition.fail(fmt::format("'{}' is given twice", axis.name));
      swept |= bit_of(*slot);
      Wheel& wheel = wheels.emplace_back(definition, *slot, axis);
      if ((steering & bit_of(*slot)) != 0) {
        walked = product(walked, values);
      } else {
        wheel.stop_at_first();
      }
      wheel.set(current);
    }
    if (walked > limits::kCombinations || count == kCountless) {
      throw InputError(fmt::format("over the limit of {} combinations", limits::kCombinations));
    }
    return count;
  };
  const auto no_detail = [] { return std::string(); };
  const std::uint64_t count = within(sweep, prepare, no_detail);

  const std::uint64_t given = current.bound;
  DistinctSet seen;
  std::deque<Scope> found;
  const auto keep_if_new = [&](const Scope& outcome) {
    if (seen.insert(params(outcome))) found.push_back(outcome);
  };
  const auto try_current = [&] {
    current.bound = given;
    apply_defaults(current);
    if (!winners_) return keep_if_new(current);
    winners_->for_each_planned(definition, current, given, std::ref(keep_if_new));
  };
  const auto combination = [&] { return definition.symbols.with_values(current, swept); };
  const auto advance = [&] {
    return std::any_of(wheels.rbegin(), wheels.rend(),
                       [&](Wheel& wheel) { return wheel.turn(current); });
  };
  std::uint16_t until_poll = 0;
  do {
    if (--until_poll == 0 && poll) poll();
    within(sweep, try_current, combination);
  } while (within(sweep, advance, no_detail));
  // Visit last, since each visit renders a kernel and a refused sweep should not pay for that.
  for (const Scope& outcome : found) visit(outcome);
  return count;
}

}  // namespace stoker::templates
