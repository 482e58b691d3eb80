#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "runtime/backends/cpu/ascend/pipeline.hpp"

namespace stoker::ascend {

struct Access {
  Stamp stamp;
  Site site;
  bool writes;
  bool atomic;

  bool operator==(const Access& other) const {
    return stamp == other.stamp && site.line == other.site.line && site.file == other.site.file;
  }
};

// For each byte of a memory: its last plain write, and the reads and atomic writes since. Reads
// need no order among themselves, and neither do atomic writes.
class History {
 public:
  // Gets an earlier access, and the addresses that it shares with the new one.
  using Visitor = std::function<void(const Access&, std::uint64_t begin, std::uint64_t end)>;

  // Visits what the access has to come after, then records it.
  void record(std::uint64_t begin, std::uint64_t end, const Access& access, const Visitor& visit);
  // Visits the writes that gave the bytes their values.
  void visit_writes(std::uint64_t begin, std::uint64_t end, const Visitor& visit);

 private:
  struct Segment {
    std::uint64_t end;
    std::optional<Access> write;
    std::vector<Access> reads;
    std::vector<Access> atomics;
  };
  using Segments = std::map<std::uint64_t, Segment>;

  // The first segment that starts at or after `address`, once none spans it.
  Segments::iterator cut(std::uint64_t address);
  void join_to_previous(Segments::iterator segment);

  Segments segments_;  // By their first address.
};

}  // namespace stoker::ascend
