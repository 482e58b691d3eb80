#pragma once

// One kind of core's run through a kernel: what the rules for buffers, flags and instructions
// share.

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <host/ascend/model/raw_calls.h>

#include "tools/check/findings.hpp"
#include "tools/check/flow/machine.hpp"

namespace stoker::check {

using ascend::Memory;
using ascend::name_of;
using ascend::Pipe;
using ascend::Unit;

// What outlasts one core's run.
struct Block {
  struct Skipped {
    Trace trace;
    Unit needed;
  };

  unsigned cores(Unit unit) const;
  bool is_declared() const { return (traits & ascend::trait::kCores) != 0; }
  bool is_mix() const { return cores(Unit::cube) > 0 && cores(Unit::vector) > 0; }
  std::uint64_t capacity(Memory memory) const;

  // At the trace's last call, with a note for each that leads to it.
  void report(Severity severity, Rule rule, const Trace& trace, std::string message,
              std::vector<Note> notes = {});
  // An error that only holds if all of the kernel was followed.
  void error_unless_lost(Rule rule, const Trace& trace, std::string message);

  const ascend::Chip& chip;
  unsigned traits;
  const Signature& signature;
  std::vector<std::string> argument_names;
  bool has_lost_track = false;
  bool is_first = false;  // The run is that of block 0 alone.
  Findings findings;
  DataFlow flow;
  // A mix kernel passes over the instructions of the other kind of core.
  std::map<Place, Skipped> skipped;
  std::set<Place> issued;
};

// A stoker::ascend::Span.
class SpanView {
 public:
  explicit SpanView(Record span) : span_(span) {}

  bool has_no_memory() const { return span_["valid"].number() == 0; }
  std::optional<Memory> memory() const;
  std::optional<ascend::Type> type() const;
  const Scalar& address() const { return span_["address"].value(); }
  const Scalar& begin() const { return span_["begin"].value(); }
  // Whether it is a raw pointer to on-chip memory, which only that memory's end bounds.
  bool is_raw() const { return memory() != Memory::gm && span_["end"].number() == kNoEnd; }
  // The bytes from its address to its buffer's end.
  std::optional<std::int64_t> room() const;

  void set(Memory memory, const Scalar& address, const Scalar& bytes) const;
  void set_raw(Memory memory, const Scalar& address) const;

 private:
  static constexpr auto kNoEnd = static_cast<std::int64_t>(ascend::Span::kEndless);

  Record span_;
};

// Where a raw pointer points, if that is known.
std::optional<Memory> memory_of(const Scalar& pointer);

class Core {
 public:
  Core(Block& block, const Program& program, Unit unit)
      : block(block), chip(block.chip), unit(unit), program_(program) {}

  // Whether this core carries out an instruction of that kind. One that no core can is an error.
  bool issues(Unit needed);
  bool issues(Pipe pipe);

  std::size_t new_count() { return counts_++; }
  Range& count(std::size_t index) const { return now->counts[index]; }
  const Record& argument(std::size_t index) const { return now->arguments[index]; }
  // The running call, as the user spells it, and as its Site does.
  std::string callee() const;
  std::string site_name() const;

  void error(Rule rule, std::string message);
  // For what would be wrong if it were reached, which depends on values that are not known.
  void error_if_reached(Rule rule, std::string message);
  void skip(Rule rule, std::string message);

  Block& block;
  const ascend::Chip& chip;
  Unit unit;
  const MachineCall* now = nullptr;
  std::map<std::pair<Memory, std::int64_t>, std::string> buffer_names;  // By their first byte.

 private:
  const Program& program_;
  std::size_t counts_ = 0;
  bool has_begun_ = false;
};

}  // namespace stoker::check
