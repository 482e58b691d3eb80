#include "tools/check/ascend/flags.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace stoker::check {
namespace {

using ascend::kCrossCoreIds;
using ascend::kEventIds;

enum Mode { kAllOfAKind = 0, kVectorPair = 1, kCubeAndVectors = 2, kDirect = 4 };

constexpr unsigned kCrossCoreIdBits = std::countr_zero(kCrossCoreIds);
constexpr const char* kRunIt = "'stoker run' on the chip's CPU target checks one call in full";

std::string flag_name(const std::string& event, const Scalar& id) {
  return id.number() ? fmt::format("{} with id {}", event, *id.number()) : event;
}

std::string cross_core_name(const Scalar& id) {
  return id.number() ? fmt::format("cross-core flag {}", *id.number()) : "this cross-core flag";
}

// The pipe of a call between cores. If it is not known, the scalar pipe, which every core has.
Pipe pipe_in(const Core& core) {
  const std::int64_t pipe = core.argument(2).number().value_or(-1);
  return pipe >= 0 && pipe < ascend::kPipes ? static_cast<Pipe>(pipe) : Pipe::s;
}

Range hull(std::vector<Counts>& exits, std::size_t count) {
  if (exits.empty()) return {0, Range::kEndless};
  Range all = exits.front()[count];
  for (Counts& counts : exits)
    all = {std::min(all.least, counts[count].least), std::max(all.most, counts[count].most)};
  return all;
}

}  // namespace

Flags::Event* Flags::named_event() {
  const auto from = core_.argument(1).number();
  const auto to = core_.argument(2).number();
  if (!from || !to) {
    core_.skip(Rule::flags, "the flag's pipes are known only at run time");
    core_.block.has_lost_track = true;
    return nullptr;
  }
  if (*from >= ascend::kPipes || *to >= ascend::kPipes) {
    core_.error(Rule::flags, "a flag goes between single pipes, not PIPE_ALL");
    return nullptr;
  }
  const std::pair pipes(static_cast<Pipe>(*from), static_cast<Pipe>(*to));
  const auto [place, is_new] = events_.try_emplace(pipes);
  Event& event = place->second;
  if (is_new) {
    event.name = fmt::format("flag {}_{}", name_of(pipes.first), name_of(pipes.second));
    event.balance = core_.new_count();
    event.taken = core_.new_count();
    for (std::size_t& count : event.is_set) count = core_.new_count();
  }
  return &event;
}

Flags::Event* Flags::issued_event() {
  Event* event = named_event();
  const auto issues = [&](std::size_t i) {
    return core_.issues(static_cast<Pipe>(*core_.argument(i).number()));
  };
  if (event == nullptr || !issues(1) || !issues(2)) return nullptr;
  const std::int64_t id = core_.argument(3).number().value_or(0);
  if (id >= 0 && id < kEventIds) return event;
  core_.error(Rule::flags,
              fmt::format("the event id is {}, outside the range from 0 to {}", id, kEventIds - 1));
  return nullptr;
}

void Flags::fault(Event& event, std::string message) {
  if (event.is_faulty) return;
  event.is_faulty = core_.now->is_certain;
  core_.error_if_reached(Rule::flags, std::move(message));
}

void Flags::set_flag(bool may_stay_set) {
  Event* event = issued_event();
  if (event == nullptr) return;
  event->may_stay_set |= may_stay_set;
  const Scalar& id = core_.argument(3).value();
  for (unsigned i = 0; i < kEventIds; ++i) {
    if (!id.may_equal(Scalar::constant(i))) continue;
    Range& is_set = core_.count(event->is_set[i]);
    if (id.number() && is_set.least > 0)
      fault(*event, flag_name(event->name, id) + " is set twice with no wait between");
    is_set = {id.number() ? 1 : is_set.least, 1};
    event->last_set_of[i] = core_.now->trace;
  }
  core_.count(event->balance).add(1);
  event->last_set = core_.now->trace;
}

void Flags::wait_flag() {
  Event* event = issued_event();
  if (event == nullptr) return;
  const Scalar& id = core_.argument(3).value();
  bool may_be_set = false;
  for (unsigned i = 0; i < kEventIds; ++i) {
    if (!id.may_equal(Scalar::constant(i))) continue;
    Range& is_set = core_.count(event->is_set[i]);
    may_be_set |= is_set.most > 0;
    is_set = {0, id.number() ? 0 : is_set.most};
  }
  if (!may_be_set) {
    fault(*event, fmt::format("{} is awaited before it is set, which is a deadlock",
                              flag_name(event->name, id)));
  }
  core_.count(event->balance).add(-1);
  event->last_wait = core_.now->trace;
}

void Flags::find_event() {
  const Event* event = named_event();
  if (event == nullptr || !core_.count(event->taken).is_exact()) return;
  const unsigned id = std::countr_one(static_cast<std::uint64_t>(core_.count(event->taken).least));
  if (id == kEventIds) {
    return core_.error_if_reached(
        Rule::flags, fmt::format("all {} ids of {} are taken", kEventIds, event->name));
  }
  if (core_.argument(3).number() != 0) core_.count(event->taken).add(1 << id);
  core_.now->result.value() = Scalar::constant(id);
}

void Flags::release_event() {
  const Event* event = named_event();
  if (event == nullptr) return;
  Range& taken = core_.count(event->taken);
  const auto id = core_.argument(3).number();
  taken = taken.is_exact() && id >= 0 && id < kEventIds ? Range::exactly(taken.least & ~(1 << *id))
                                                        : Range::anything();
}

void Flags::lock(bool takes) {
  const auto pipe = core_.argument(1).number();
  if (are_locks_lost_ ||
      (pipe && *pipe < ascend::kPipes && !core_.issues(static_cast<Pipe>(*pipe))))
    return;
  const auto id = core_.argument(2).number();
  if (!id) {
    are_locks_lost_ = true;
    return core_.skip(Rule::flags,
                      fmt::format("this lock's id is known only at run time; {}", kRunIt));
  }
  if (!locks_.contains(*id)) locks_[*id].is_held = core_.new_count();
  Lock& lock = locks_[*id];
  Range& is_held = core_.count(lock.is_held);
  if (takes ? is_held.least > 0 : is_held.most == 0) {
    are_locks_lost_ = core_.now->is_certain;
    core_.error_if_reached(
        Rule::flags,
        takes ? fmt::format("lock {} is taken again before asc_unlock, which is a deadlock", *id)
              : fmt::format("lock {} is released, and no asc_lock has taken it", *id));
  }
  is_held = Range::exactly(takes ? 1 : 0);
  if (takes) lock.last_taken = core_.now->trace;
}

void Flags::check_end(const Event& event, Counts& counts) {
  Block& block = core_.block;
  const Range balance = counts[event.balance];
  const char* fate =
      event.last_wait.empty() ? "is set and never awaited" : "is still set when the kernel ends";
  const auto leftover = [&](const Trace& trace, const Scalar& id) {
    std::string message =
        fmt::format("{} {}, which can hang the next kernel", flag_name(event.name, id), fate);
    if (event.may_stay_set && !block.has_lost_track)
      return block.report(Severity::warning, Rule::flags, trace, std::move(message));
    block.error_unless_lost(Rule::flags, trace, std::move(message));
  };
  for (unsigned id = 0; id < kEventIds; ++id) {
    if (counts[event.is_set[id]].least > 0)
      return leftover(event.last_set_of[id], Scalar::constant(id));
  }
  if (balance == Range{}) return;
  if (balance.least > 0 || event.last_wait.empty()) return leftover(event.last_set, {});
  if (balance.most < 0 || event.last_set.empty()) {
    return block.error_unless_lost(
        Rule::flags, event.last_wait,
        fmt::format("{} is awaited {}, which is a deadlock", event.name,
                    event.last_set.empty() ? "and never set" : "more often than it is set"));
  }
  block.report(Severity::unchecked, Rule::flags, event.last_set,
               fmt::format("whether {} is awaited as often as it is set depends on run-time "
                           "values; {}",
                           event.name, kRunIt));
}

void Flags::finish(std::vector<Counts>& exits) {
  for (const auto& [pipes, event] : events_) {
    for (Counts& counts : exits) {
      if (!event.is_faulty) check_end(event, counts);
    }
  }
  for (const auto& [id, lock] : locks_) {
    if (are_locks_lost_ || hull(exits, lock.is_held).least == 0) continue;
    core_.block.error_unless_lost(Rule::flags, lock.last_taken,
                                  fmt::format("lock {} is still held when the kernel ends", id));
  }
}

void CrossCoreFlags::begin(Core& core) {
  for (int unit = 0; unit < kUnits; ++unit) {
    for (std::size_t& count : counts_.sets[unit]) count = core.new_count();
    for (std::size_t& count : counts_.waits[unit]) count = core.new_count();
  }
}

void CrossCoreFlags::record(Core& core, Unit receiver, bool is_set) {
  const std::int64_t mode = core.argument(1).number().value();
  const Scalar& id = core.argument(3).value();
  if (mode > kCubeAndVectors && (mode != kDirect || !core.chip.cross_core_waits_by_pipe)) {
    core.error(Rule::flags, fmt::format("{} has no cross-core mode {}", core.chip.target, mode));
  }
  const unsigned ids = kCrossCoreIds * (mode == kDirect && core.unit == Unit::cube ? 2 : 1);
  if (id.number() >= ids) {
    return core.error(
        Rule::flags,
        fmt::format("the flag's id is {}, outside the range from 0 to {}", *id.number(), ids - 1));
  }
  // In the direct mode a cube core has a flag for each vector core, and one run stands for them
  // all.
  const unsigned calls = mode == kDirect ? core.block.cores(core.unit) : 1;
  for (unsigned i = 0; i < kCrossCoreIds; ++i) {
    if (!id.may_equal(Scalar::constant(i), kCrossCoreIdBits)) continue;
    const auto& counts = (is_set ? counts_.sets : counts_.waits)[static_cast<int>(receiver)];
    core.count(counts[i]).add(id.number() ? calls : 0, calls);
  }
  if (std::ranges::none_of(uses_, [&](const Use& use) {
        return use.receiver == receiver && use.id == id && use.trace == core.now->trace;
      })) {
    uses_.push_back({receiver, is_set, id, core.now->trace});
  }
}

void CrossCoreFlags::set(Core& core) {
  if (!core.issues(pipe_in(core))) return;
  const std::int64_t mode = core.argument(1).number().value();
  if (mode == kVectorPair && core.unit == Unit::cube)
    return core.error(Rule::core_kind, "cross-core mode 1 is for vector cores");
  if (mode >= kCubeAndVectors && !core.block.is_mix()) {
    return core.error(
        Rule::core_kind,
        fmt::format("cross-core mode {} needs both kinds of core; __mix__(1, 2) gives them", mode));
  }
  const Unit other = core.unit == Unit::cube ? Unit::vector : Unit::cube;
  record(core, mode >= kCubeAndVectors ? other : core.unit, true);
}

void CrossCoreFlags::wait(Core& core) {
  if (!core.chip.cross_core_waits_by_pipe || core.issues(pipe_in(core)))
    record(core, core.unit, false);
}

void CrossCoreFlags::end(std::vector<Counts>& exits) {
  for (int unit = 0; unit < kUnits; ++unit) {
    for (unsigned id = 0; id < kCrossCoreIds; ++id) {
      const Range sets = hull(exits, counts_.sets[unit][id]);
      const Range waits = hull(exits, counts_.waits[unit][id]);
      totals_.sets[unit][id].add(sets.least, sets.most);
      totals_.waits[unit][id].add(waits.least, waits.most);
    }
  }
}

void CrossCoreFlags::finish(Block& block) const {
  const Use* undecided = nullptr;
  for (const Use& use : uses_) {
    const std::string flag = cross_core_name(use.id);
    const char* receiver = name_of(use.receiver);
    if (std::ranges::none_of(uses_, [&](const Use& other) {
          return other.is_set != use.is_set && other.receiver == use.receiver &&
                 other.id.may_equal(use.id, kCrossCoreIdBits);
        })) {
      block.error_unless_lost(
          Rule::flags, use.trace,
          use.is_set ? fmt::format("{} is set, and no {} core awaits it", flag, receiver)
                     : fmt::format("{} is awaited on a {} core and never set for it, which is a "
                                   "deadlock",
                                   flag, receiver));
      continue;
    }
    const std::size_t id = use.id.bits % kCrossCoreIds;
    const Range sets = totals_.sets[static_cast<int>(use.receiver)][id];
    const Range waits = totals_.waits[static_cast<int>(use.receiver)][id];
    if (!use.id.number() || !sets.is_exact() || !waits.is_exact()) {
      if (undecided == nullptr && use.is_set) undecided = &use;
    } else if (use.is_set ? sets.least > waits.least : waits.least > sets.least) {
      block.error_unless_lost(Rule::flags, use.trace,
                              fmt::format("{} has {} sets for {} waits on a {} core", flag,
                                          sets.least, waits.least, receiver));
    }
  }
  if (undecided == nullptr) return;
  block.report(Severity::unchecked, Rule::flags, undecided->trace,
               fmt::format("whether the cross-core flags are awaited as often as they are set "
                           "depends on run-time values; {}",
                           kRunIt));
}

}  // namespace stoker::check
