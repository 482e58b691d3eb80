#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

namespace stoker::backends::cpu {

// Addresses from `begin` up to, but not including, `end`.
struct Range {
  static Range of(const void* memory, std::size_t bytes) {
    const auto begin = reinterpret_cast<std::uintptr_t>(memory);
    return {begin, begin + bytes};
  }

  bool holds(const Range& part) const {
    return begin <= part.begin && part.begin <= part.end && part.end <= end;
  }
  // 0 for an address inside the range or at its very end.
  std::uintptr_t distance(std::uintptr_t address) const {
    return address < begin ? begin - address : address > end ? address - end : 0;
  }

  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
};

// The ranges that have been allocated, for finding accesses past an allocation's end. Thread-safe.
class Allocations {
 public:
  // The driver leaves this many bytes unused after each allocation.
  static constexpr std::size_t kMargin = 4096;

  // Replaces any allocation that starts within the new one.
  void add(const void* memory, std::size_t bytes);
  void remove(const void* memory);
  // The last allocation that starts at or before the address, which is empty if there is none, and
  // where the next one starts.
  std::pair<Range, std::uintptr_t> around(std::uintptr_t address) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::uintptr_t, std::uintptr_t> ends_;
};

}  // namespace stoker::backends::cpu
