#include "runtime/launch/workspaces.hpp"

#include <pthread.h>

#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "base/fork.hpp"
#include "runtime/launch/call_key.hpp"

namespace stoker::core {

Workspaces::~Workspaces() {
  blocks_.for_each([this](const Block& block) {
    if (block.memory != nullptr) driver_.release(device_, block.memory);
  });
}

void* Workspaces::persistent(std::uint64_t template_id, std::size_t argument, std::size_t bytes,
                             void* stream) {
  // A block cannot grow, so sizes are rounded up. All of them together are then less than twice the
  // largest.
  constexpr std::size_t kSmallest = 4096;
  const std::size_t size = std::bit_ceil(std::max(bytes, kSmallest));
  const std::uint64_t thread = ::pthread_self();
  const std::array<std::uint64_t, 5> words = {template_id, thread, argument, size,
                                              std::bit_cast<std::uint64_t>(stream)};
  const Digest key = hash_words(words.data(), words.size());
  const Block* block = blocks_.find(key);
  if (block == nullptr) {
    const Lock lock(mutex_);
    block = &blocks_.insert(key, {template_id, thread});
  }
  if (block->memory == nullptr) {
    const auto release = [this](void* memory) { driver_.release(device_, memory); };
    std::unique_ptr<void, decltype(release)> memory(driver_.allocate(device_, size), release);
    driver_.clear_now(device_, memory.get(), size);
    block->memory = memory.release();
  }
  return block->memory;
}

void Workspaces::discard(std::uint64_t template_id) {
  std::vector<void*> discarded;
  {
    const Lock lock(mutex_);
    blocks_.for_each([&](const Block& block) {
      if (block.template_id == template_id && block.thread == ::pthread_self() && block.memory)
        discarded.push_back(std::exchange(block.memory, nullptr));
    });
  }
  for (void* const memory : discarded) driver_.release(device_, memory);
}

}  // namespace stoker::core
