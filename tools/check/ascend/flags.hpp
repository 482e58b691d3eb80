#pragma once

#include <array>
#include <map>
#include <utility>
#include <vector>

#include "tools/check/ascend/core.hpp"

namespace stoker::check {

// The flags between one core's pipes. Each public call models the same-named one of
// stoker::ascend::Machine.
class Flags {
 public:
  explicit Flags(Core& core) : core_(core) {}

  // DeepGEMM ends its kernels with flags of the C API still set, so there that is only a warning.
  void set_flag(bool may_stay_set);
  void wait_flag();
  void find_event();
  void release_event();
  void lock(bool takes);

  void finish(std::vector<Counts>& exits);

 private:
  struct Event {
    std::string name;
    // Counts: the sets less the waits, whether each id is set, and the ids that are taken, as bits.
    std::size_t balance;
    std::array<std::size_t, ascend::kEventIds> is_set;
    std::size_t taken;
    std::array<Trace, ascend::kEventIds> last_set_of;
    Trace last_set;
    Trace last_wait;
    bool is_faulty = false;
    bool may_stay_set = false;
  };

  struct Lock {
    std::size_t is_held;  // A count.
    Trace last_taken;
  };

  Event* named_event();
  // The running call's event, if this core carries it out and its id is within range.
  Event* issued_event();
  void fault(Event& event, std::string message);
  void check_end(const Event& event, Counts& counts);

  Core& core_;
  std::map<std::pair<Pipe, Pipe>, Event> events_;
  std::map<std::int64_t, Lock> locks_;
  bool are_locks_lost_ = false;  // After a lock whose id is not known, or a mistake with one.
};

// The flags between cores, over the runs of both kinds.
class CrossCoreFlags {
 public:
  void begin(Core& core);
  void set(Core& core);
  void wait(Core& core);
  void end(std::vector<Counts>& exits);

  void finish(Block& block) const;

 private:
  static constexpr int kUnits = 2;

  struct Use {
    Unit receiver;
    bool is_set;
    Scalar id;
    Trace trace;
  };
  // For each id.
  template <typename T>
  struct Tally {
    std::array<T, ascend::kCrossCoreIds> sets[kUnits];  // By the kind of core that receives them.
    std::array<T, ascend::kCrossCoreIds> waits[kUnits];
  };

  void record(Core& core, Unit receiver, bool is_set);

  std::vector<Use> uses_;
  Tally<std::size_t> counts_{};
  Tally<Range> totals_{};
};

}  // namespace stoker::check
