#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace stoker::core {

// A count that many threads raise at once without fighting over one cache line.
class ShardedCount {
 public:
  void raise() {
    const auto thread = reinterpret_cast<std::uintptr_t>(__builtin_thread_pointer());
    Shard& shard = shards_[(thread * 0x9e3779b97f4a7c15) >> (64 - kBits)];
    std::uintptr_t owner = shard.owner.load(std::memory_order_relaxed);
    if (owner == thread || (owner == 0 && shard.owner.compare_exchange_strong(owner, thread))) {
      shard.by_owner.store(shard.by_owner.load(std::memory_order_relaxed) + 1,
                           std::memory_order_relaxed);
    } else {
      shard.by_others.fetch_add(1, std::memory_order_relaxed);
    }
  }

  std::uint64_t total() const {
    std::uint64_t sum = 0;
    for (const Shard& shard : shards_) sum += shard.by_owner + shard.by_others;
    return sum;
  }

 private:
  static constexpr int kBits = 7;

  // The first thread to come has a count to itself, which it raises without a locked instruction.
  struct alignas(128) Shard {
    std::atomic<std::uintptr_t> owner;
    std::atomic<std::uint64_t> by_owner;
    std::atomic<std::uint64_t> by_others;
  };

  std::array<Shard, 1 << kBits> shards_{};
};

}  // namespace stoker::core
