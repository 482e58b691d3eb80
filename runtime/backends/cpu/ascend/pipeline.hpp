#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include <host/ascend/model/calls.h>

// The chip's pipes run at the same time, but the model runs each instruction to its end, in program
// order. Vector clocks tell whether the kernel's flags force that order.

namespace stoker::ascend {

// Unique in a launch.
using CoreId = std::uint32_t;

// One instruction.
struct Stamp {
  CoreId core;
  Pipe pipe;
  std::uint32_t number;  // In its pipe, from 1.

  friend bool operator==(const Stamp&, const Stamp&) = default;
};

// A set of instructions that are known to be complete: for each pipe, the first so many.
class Clock {
 public:
  bool has(const Stamp& stamp) const;
  // Adds the instruction and all before it in its pipe.
  void add(const Stamp& stamp);
  void add(const Clock& other);

 private:
  struct Row {
    CoreId core;
    std::array<std::uint32_t, kPipes> done;
  };

  Row& row(CoreId core);

  std::vector<Row> rows_;  // Sorted, and only for cores that this one has heard from.
};

// What each pipe of a core has waited for, and the event flags between them. Calls throw Fault.
class Pipeline {
 public:
  explicit Pipeline(CoreId core);

  // The pipe's next instruction.
  Stamp issue(Pipe pipe);
  // Whether `earlier` is complete before the pipe's next instruction starts.
  bool follows(Pipe pipe, const Stamp& earlier) const;

  // What is complete when the pipe has done all that it was given.
  Clock signal(Pipe pipe);
  // Adds what is complete before the pipe's next instruction starts.
  void add_known(Pipe pipe, Clock& clock) const;
  // The scalar pipe issues to the others, so its waits hold them too.
  void await(Pipe pipe, const Clock& clock) { known_[static_cast<int>(pipe)].add(clock); }
  void drain(Pipe pipe) { await(pipe, signal(pipe)); }
  void drain_all();

  void set_flag(const Site& site, Pipe from, Pipe to, int id, bool must_be_taken = true);
  void wait_flag(Pipe from, Pipe to, int id);
  // A pipe that takes a mutex waits for what its earlier holders had done when they gave it up.
  void lock(const Site& site, Pipe pipe, int id, bool waits);
  void unlock(Pipe pipe, int id);
  // For the end of the kernel.
  void check_flags_taken() const;

 private:
  struct Flag {
    Clock clock;
    Site site;
    bool must_be_taken;
  };
  struct Mutex {
    Clock released;
    std::optional<Site> locked_at;
    Pipe holder = Pipe::s;
  };

  CoreId core_;
  std::array<std::uint32_t, kPipes> issued_{};
  std::array<Clock, kPipes> known_;
  std::map<std::tuple<Pipe, Pipe, int>, Flag> flags_;  // Those that are set.
  std::map<int, Mutex> mutexes_;
};

}  // namespace stoker::ascend
