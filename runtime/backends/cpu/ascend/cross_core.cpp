#include "runtime/backends/cpu/ascend/cross_core.hpp"

#include <algorithm>

#include "runtime/backends/cpu/ascend/fault.hpp"

namespace stoker::ascend {
namespace {

enum Mode : unsigned { kAllOfAKind = 0, kVectorPair = 1, kCubeAndVectors = 2, kDirect = 4 };

// In mode 4, the cube core's ids for its second vector core start here.
constexpr unsigned kSecondVector = 16;
// The ids that SyncAll uses: one for all cores, and one for vector cores only.
constexpr unsigned kBarrierIds[] = {13, 14};

// A flag also publishes the core's scalar accesses, since the scalar cache is not modelled.
Clock signal_from(Core& core, Pipe pipe) {
  Clock clock = core.pipeline.signal(pipe);
  clock.add(core.pipeline.signal(Pipe::s));
  return clock;
}

void check_room(std::size_t pending, unsigned id) {
  if (pending < kMaxPendingCrossCore) return;
  refuse("cross-core flag {} overflows: it is set more than {} times ahead of its waits", id,
         kMaxPendingCrossCore);
}

}  // namespace

void CrossCoreFlags::set(Core& core, const Site& site, unsigned mode, Pipe pipe, unsigned id) {
  if (!core.issues(pipe)) return;
  const bool on_cube = core.unit() == Unit::cube;
  // DeepGEMM's second vector core gives the id by which the cube core knows the flag.
  if (mode == kDirect && !on_cube && core.sub_block == 1 && id / kSecondVector == 1)
    id -= kSecondVector;
  check_mode(core, mode, id);
  if (mode == kVectorPair && on_cube)
    refuse("mode 1 joins the vector cores of a block, so a cube core cannot use it");
  if (mode >= kCubeAndVectors && !setup_.is_mix()) {
    refuse("mode {} needs both kinds of core; __mix__(1, 2) gives them", mode);
  }

  Signal signal{signal_from(core, pipe), site, core.id};
  // DeepGEMM's kernels, which run on the chip, end with such flags set.
  signal.taken = mode == kDirect && setup_.uses_c_api;
  const Cores cube = cores_of(Unit::cube, core.block, core.block + 1);
  const Cores vectors = cores_of(Unit::vector, core.block, core.block + 1);
  if (mode == kAllOfAKind) {
    const Cores all = all_cores_of(setup_.is_declared() ? core.unit() : Unit::vector);
    send(std::move(signal), mode, id, all, all);
  } else if (mode == kVectorPair) {
    send(std::move(signal), mode, id, vectors, vectors);
  } else if (mode == kCubeAndVectors) {
    send(std::move(signal), mode, id, on_cube ? cube : vectors, on_cube ? vectors : cube);
  } else if (on_cube) {
    check_range("the vector core that the id names", id / kSecondVector, 0,
                std::ssize(vectors) - 1);
    send(std::move(signal), mode, id % kSecondVector, cube, {vectors[id / kSecondVector]});
  } else {
    send(std::move(signal), mode, id + core.sub_block * kSecondVector, {core.id}, cube);
  }
}

auto CrossCoreFlags::prepare_wait(Core& core, unsigned mode, Pipe pipe, unsigned id) const
    -> std::optional<Wait> {
  const Pipe held = setup_.chip.cross_core_waits_by_pipe ? pipe : Pipe::s;
  if (!core.issues(held)) return {};
  check_mode(core, mode, id);
  return Wait{{core.id, mode == kDirect, id}, held};
}

auto CrossCoreFlags::arrive_at_barrier(Core& core, const Site& site, bool vector_only)
    -> std::optional<Wait> {
  if (vector_only && !core.issues(Unit::vector)) return {};
  Cores all = all_cores_of(Unit::vector);
  if (!vector_only) std::ranges::copy(all_cores_of(Unit::cube), std::back_inserter(all));
  core.pipeline.drain_all();
  const unsigned id = kBarrierIds[vector_only ? 1 : 0];
  send({core.pipeline.signal(Pipe::s), site, core.id}, kAllOfAKind, id, all, all);
  return Wait{{core.id, false, id}, Pipe::s, true};
}

bool CrossCoreFlags::is_ready(const Wait& wait) const {
  const auto counter = counters_.find(wait.counter);
  return counter != counters_.end() && !counter->second.empty();
}

void CrossCoreFlags::take(Core& core, const Wait& wait) {
  auto& signals = counters_[wait.counter];
  core.pipeline.await(wait.held, signals.front()->clock);
  signals.front()->taken = true;
  signals.pop_front();
}

void CrossCoreFlags::check_all_taken() const {
  const auto refuse_signal = [&](const Signal& signal, const char* why) {
    throw Fault(fmt::format("unmatched cross-core flag: {} sets it, but {}",
                            setup_.describe(signal.from), why),
                signal.site);
  };
  for (const auto& [key, signals] : partial_) {
    if (!signals.empty()) refuse_signal(signals.front(), "not all other cores of its mode do");
  }
  for (const auto& [counter, signals] : counters_) {
    for (const auto& signal : signals) {
      if (!signal->taken) refuse_signal(*signal, "no core waits for it");
    }
  }
}

void CrossCoreFlags::check_mode(const Core& core, unsigned mode, unsigned id) const {
  if (mode > kCubeAndVectors && (mode != kDirect || !setup_.chip.cross_core_waits_by_pipe)) {
    refuse("{} does not support cross-core mode {}", setup_.chip.target, mode);
  }
  const bool second = mode == kDirect && core.unit() == Unit::cube && id >= kSecondVector;
  const unsigned first_id = second ? kSecondVector : 0;
  check_range("the flag's id", id, first_id, first_id + kCrossCoreIds - 1);
}

auto CrossCoreFlags::cores_of(Unit unit, std::int64_t first_block, std::int64_t end_block) const
    -> Cores {
  Cores cores;
  for (std::int64_t block = first_block; block < end_block; ++block) {
    for (unsigned i = 0; i < setup_.cores(unit); ++i) cores.push_back(Setup::id_of(block, unit, i));
  }
  return cores;
}

auto CrossCoreFlags::all_cores_of(Unit unit) const -> Cores {
  if (setup_.blocks > setup_.resident_blocks()) {
    refuse("deadlock: all {} blocks must meet here, and {} runs only {} at once", setup_.blocks,
           setup_.chip.target, setup_.resident_blocks());
  }
  return cores_of(unit, 0, setup_.blocks);
}

void CrossCoreFlags::send(Signal signal, unsigned mode, unsigned id, const Cores& senders,
                          const Cores& receivers) {
  const auto whole = std::make_shared<Signal>(Signal{{}, signal.site, signal.from, signal.taken});
  auto& own = partial_[{mode, id, signal.from}];
  check_room(own.size(), id);
  own.push_back(std::move(signal));
  if (std::ranges::any_of(senders, [&](CoreId c) { return partial_[{mode, id, c}].empty(); }))
    return;

  for (const CoreId sender : senders) {
    auto& sent = partial_[{mode, id, sender}];
    whole->clock.add(sent.front().clock);
    sent.pop_front();
  }
  for (const CoreId receiver : receivers) {
    auto& counter = counters_[{receiver, mode == kDirect, id}];
    check_room(counter.size(), id);
    counter.push_back(whole);
  }
}

}  // namespace stoker::ascend
