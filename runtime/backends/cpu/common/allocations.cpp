#include "runtime/backends/cpu/common/allocations.hpp"

#include "base/fork.hpp"

namespace stoker::backends::cpu {

void Allocations::add(const void* memory, std::size_t bytes) {
  const auto begin = reinterpret_cast<std::uintptr_t>(memory);
  const Lock lock(mutex_);
  ends_[begin] = begin + bytes;
}

void Allocations::remove(const void* memory) {
  const Lock lock(mutex_);
  ends_.erase(reinterpret_cast<std::uintptr_t>(memory));
}

std::optional<Allocations::Range> Allocations::find(std::uintptr_t address) const {
  const Lock lock(mutex_);
  auto found = ends_.upper_bound(address);
  if (found == ends_.begin()) return {};
  --found;
  if (address > found->second) return {};
  return Range{found->first, found->second};
}

}  // namespace stoker::backends::cpu
