#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

namespace stoker::backends::cpu {

// The memory that a driver has handed out, so that a model can tell an access past its end.
// Thread-safe.
class Allocations {
 public:
  struct Range {
    std::uintptr_t begin;
    std::uintptr_t end;
  };

  // The byte after the memory must be the driver's too, so that nothing else starts there.
  void add(const void* memory, std::size_t bytes);
  void remove(const void* memory);
  // The allocation that holds the address or ends at it. There is none for the caller's own memory.
  std::optional<Range> find(std::uintptr_t address) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::uintptr_t, std::uintptr_t> ends_;
};

}  // namespace stoker::backends::cpu
