#include "runtime/backends/cpu/common/allocations.hpp"

#include "base/fork.hpp"

namespace stoker::backends::cpu {

void Allocations::add(const void* memory, std::size_t bytes) {
  const auto begin = reinterpret_cast<std::uintptr_t>(memory);
  const Lock lock(mutex_);
  ends_.erase(ends_.lower_bound(begin), ends_.lower_bound(begin + bytes));
  ends_[begin] = begin + bytes;
}

void Allocations::remove(const void* memory) {
  const Lock lock(mutex_);
  ends_.erase(reinterpret_cast<std::uintptr_t>(memory));
}

std::pair<Range, std::uintptr_t> Allocations::around(std::uintptr_t address) const {
  const Lock lock(mutex_);
  auto found = ends_.upper_bound(address);
  const std::uintptr_t next = found == ends_.end() ? UINTPTR_MAX : found->first;
  if (found == ends_.begin()) return {{}, next};
  --found;
  return {{found->first, found->second}, next};
}

}  // namespace stoker::backends::cpu
