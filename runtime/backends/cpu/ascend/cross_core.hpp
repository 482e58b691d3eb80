#pragma once

#include <compare>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/backends/cpu/ascend/core.hpp"

namespace stoker::ascend {

// The counters by which the cores of a launch wait for each other. Calls throw Fault.
class CrossCoreFlags {
 public:
  // One counter of one core.
  struct Counter {
    CoreId core;
    bool direct;  // Mode 4 has counters of its own.
    unsigned id;

    friend auto operator<=>(const Counter&, const Counter&) = default;
  };

  // What a core is about to wait for.
  struct Wait {
    Counter counter;
    Pipe held;
    bool at_barrier = false;
  };

  explicit CrossCoreFlags(const Setup& setup) : setup_(setup) {}

  void set(Core& core, const Site& site, unsigned mode, Pipe pipe, unsigned id);
  // These two return nothing if the core has no part in the call.
  std::optional<Wait> prepare_wait(Core& core, unsigned mode, Pipe pipe, unsigned id) const;
  std::optional<Wait> arrive_at_barrier(Core& core, const Site& site, bool vector_only);

  bool is_ready(const Wait& wait) const;
  // The wait must be ready.
  void take(Core& core, const Wait& wait);

  // For the end of the launch. A flag that went to several cores needs only one to take it.
  void check_all_taken() const;

 private:
  struct Signal {
    Clock clock;
    Site site;
    CoreId from;
    bool taken = false;
  };
  using Cores = std::vector<CoreId>;

  void check_mode(const Core& core, unsigned mode, unsigned id) const;
  Cores cores_of(Unit unit, std::int64_t first_block, std::int64_t end_block) const;
  Cores all_cores_of(Unit unit) const;
  // Once each of `senders` has sent, the counter of each of `receivers` goes up.
  void send(Signal signal, unsigned mode, unsigned id, const Cores& senders,
            const Cores& receivers);

  const Setup& setup_;
  // By mode, id and sender: sets that wait for those of the other senders.
  std::map<std::tuple<unsigned, unsigned, CoreId>, std::deque<Signal>> partial_;
  std::map<Counter, std::deque<std::shared_ptr<Signal>>> counters_;
};

}  // namespace stoker::ascend
