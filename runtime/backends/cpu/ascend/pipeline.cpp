#include "runtime/backends/cpu/ascend/pipeline.hpp"

#include <algorithm>

#include "runtime/backends/cpu/ascend/fault.hpp"

namespace stoker::ascend {
namespace {

constexpr int kScalar = static_cast<int>(Pipe::s);
constexpr int kMutexIds = 32;

std::string flag_name(Pipe from, Pipe to, int id) {
  return fmt::format("flag {}_{} with id {}", name_of(from), name_of(to), id);
}

}  // namespace

bool Clock::has(const Stamp& stamp) const {
  const auto found = std::ranges::lower_bound(rows_, stamp.core, {}, &Row::core);
  return found != rows_.end() && found->core == stamp.core &&
         found->done[static_cast<int>(stamp.pipe)] >= stamp.number;
}

void Clock::add(const Stamp& stamp) {
  std::uint32_t& done = row(stamp.core).done[static_cast<int>(stamp.pipe)];
  done = std::max(done, stamp.number);
}

void Clock::add(const Clock& other) {
  for (const Row& theirs : other.rows_) {
    Row& ours = row(theirs.core);
    for (int i = 0; i < kPipes; ++i) ours.done[i] = std::max(ours.done[i], theirs.done[i]);
  }
}

Clock::Row& Clock::row(CoreId core) {
  const auto found = std::ranges::lower_bound(rows_, core, {}, &Row::core);
  return found != rows_.end() && found->core == core ? *found : *rows_.insert(found, {core, {}});
}

Pipeline::Pipeline(CoreId core) : core_(core) { issued_[kScalar] = 1; }

// Scalar accesses share a number until the next signal, so that a loop of them leaves one record.
Stamp Pipeline::issue(Pipe pipe) {
  std::uint32_t& issued = issued_[static_cast<int>(pipe)];
  return {core_, pipe, pipe == Pipe::s ? issued : ++issued};
}

bool Pipeline::follows(Pipe pipe, const Stamp& earlier) const {
  return known_[static_cast<int>(pipe)].has(earlier) || known_[kScalar].has(earlier);
}

Clock Pipeline::signal(Pipe pipe) {
  const int index = static_cast<int>(pipe);
  Clock clock;
  add_known(pipe, clock);
  clock.add(Stamp{core_, pipe, issued_[index]});
  if (pipe == Pipe::s) ++issued_[index];
  return clock;
}

void Pipeline::add_known(Pipe pipe, Clock& clock) const {
  clock.add(known_[static_cast<int>(pipe)]);
  clock.add(known_[kScalar]);
}

void Pipeline::drain_all() {
  for (int i = 0; i < kPipes; ++i) await(Pipe::s, signal(static_cast<Pipe>(i)));
}

void Pipeline::set_flag(const Site& site, Pipe from, Pipe to, int id, bool must_be_taken) {
  check_range("the event id", id, 0, kEventIds - 1);
  const auto [flag, fresh] =
      flags_.try_emplace({from, to, id}, Flag{signal(from), site, must_be_taken});
  if (!fresh) {
    refuse("unmatched {}: it is set twice with no wait between, first at {}",
           flag_name(from, to, id), place_of(flag->second.site));
  }
}

void Pipeline::wait_flag(Pipe from, Pipe to, int id) {
  check_range("the event id", id, 0, kEventIds - 1);
  const auto flag = flags_.extract({from, to, id});
  if (!flag) {
    refuse("unmatched {}: nothing sets it before this wait, which is a deadlock",
           flag_name(from, to, id));
  }
  await(to, flag.mapped().clock);
}

void Pipeline::lock(const Site& site, Pipe pipe, int id, bool waits) {
  check_range("the mutex's id", id, 0, kMutexIds - 1);
  Mutex& mutex = mutexes_[id];
  if (mutex.locked_at) {
    refuse("unmatched mutex {}: it is still locked, since {}", id, place_of(*mutex.locked_at));
  }
  mutex.locked_at = site;
  mutex.holder = pipe;
  if (waits) await(pipe, mutex.released);
}

void Pipeline::unlock(Pipe pipe, int id) {
  Mutex& mutex = mutexes_[id];
  if (!mutex.locked_at || mutex.holder != pipe) {
    refuse("unmatched mutex {}: pipe {} has not locked it", id, name_of(pipe));
  }
  mutex.locked_at.reset();
  mutex.released.add(signal(pipe));
}

void Pipeline::check_flags_taken() const {
  for (const auto& [key, flag] : flags_) {
    if (!flag.must_be_taken) continue;
    throw Fault(fmt::format("unmatched {}: it is never waited for, and can hang the next kernel",
                            std::apply(flag_name, key)),
                flag.site);
  }
  for (const auto& [id, mutex] : mutexes_) {
    if (!mutex.locked_at) continue;
    throw Fault(fmt::format("unmatched mutex {}: it is never unlocked", id), mutex.locked_at);
  }
}

}  // namespace stoker::ascend
