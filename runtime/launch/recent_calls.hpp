#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/digest.hpp"

namespace stoker::core {

// Remembers the answers to recent lookups in a fixed space, so that a repeated one evaluates no
// default. Any thread may read and write without a lock: a slot's words are stored mixed with one
// another, so a slot that is caught half written matches no key.
template <typename T>
class RecentCalls {
 public:
  const T* find(const Digest& key) const {
    for (const std::size_t index : {key.low % kSlots, key.high % kSlots}) {
      const Slot& slot = slots_[index];
      const std::uint64_t value = slot.value.load(std::memory_order_acquire);
      if (slot.low.load(std::memory_order_relaxed) == (key.low ^ value) &&
          slot.high.load(std::memory_order_relaxed) == (key.high ^ value)) {
        return std::bit_cast<const T*>(value);
      }
    }
    return nullptr;
  }

  void store(const Digest& key, const T* pointer) {
    // A key has two places, so that two busy keys seldom keep evicting each other.
    Slot& first = slots_[key.low % kSlots];
    Slot& second = slots_[key.high % kSlots];
    const std::uint64_t occupant = first.low.load(std::memory_order_relaxed);
    const bool take_first = occupant == 0 || (second.low.load(std::memory_order_relaxed) != 0 &&
                                              ((occupant ^ key.high) >> 63) != 0);
    Slot& slot = take_first ? first : second;
    const auto value = std::bit_cast<std::uint64_t>(pointer);
    slot.low.store(key.low ^ value, std::memory_order_relaxed);
    slot.high.store(key.high ^ value, std::memory_order_relaxed);
    slot.value.store(value, std::memory_order_release);
  }

 private:
  static constexpr std::size_t kSlots = 4096;

  struct alignas(32) Slot {
    std::atomic<std::uint64_t> low;
    std::atomic<std::uint64_t> high;
    std::atomic<std::uint64_t> value;
  };

  std::array<Slot, kSlots> slots_{};
};

}  // namespace stoker::core
