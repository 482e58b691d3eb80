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
    shards_[(thread * 0x9e3779b97f4a7c15) >> (64 - kBits)].count.fetch_add(
        1, std::memory_order_relaxed);
  }

  std::uint64_t total() const {
    std::uint64_t sum = 0;
    for (const Shard& shard : shards_) sum += shard.count.load(std::memory_order_relaxed);
    return sum;
  }

 private:
  static constexpr int kBits = 7;

  struct alignas(128) Shard {
    std::atomic<std::uint64_t> count;
  };

  std::array<Shard, 1 << kBits> shards_{};
};

}  // namespace stoker::core
