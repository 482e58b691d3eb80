#include "runtime/launch/prepared_call.hpp"

#include <algorithm>
#include <memory>

namespace stoker::core {

void PreparedCall::prepare(const LoadedKernel& kernel, const LaunchConfig& config,
                           const templates::PackedArguments& packed,
                           std::span<const Argument> arguments) {
  function_ = is_empty(config.grid) ? nullptr : kernel.function;
  definition_ = &kernel.origin->definition;
  config_ = config;
  count_ = packed.count;
  tensor_count_ = struct_count_ = 0;
  for (std::size_t i = 0; i < count_; ++i) {
    sizes_[i] = packed.sizes[i];
    extents_[i] = packed.extents[i];
    pointers_[i] = &storage_[i];
    const Gap gap{static_cast<std::uint8_t>(i), static_cast<std::uint8_t>(packed.places[i])};
    if (packed.places[i] < 0) {
      storage_[i] = packed.storage[i];
    } else if (std::holds_alternative<Tensor>(arguments[gap.place])) {
      tensors_[tensor_count_++] = gap;
    } else {
      structs_[struct_count_++] = gap;
    }
  }
}

// Apart from `mine`, so that a lookup need not ask whether the thread's objects have been made.
class PreparedCalls::Owner {
 public:
  Owner() {
    table_->calls_.reserve(kSets * kWays);
    mine = table_.get();
  }
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  ~Owner() { mine = nullptr; }

 private:
  const std::unique_ptr<PreparedCalls> table_ = std::make_unique<PreparedCalls>();
};

PreparedCall* PreparedCalls::make_room(const Digest& key) {
  thread_local const Owner owner;
  if (mine == nullptr) return nullptr;
  auto& set = mine->sets_[key.low % kSets];
  std::ranges::rotate(set, set.end() - 1);
  Slot& slot = set.front();
  if (slot.call == nullptr) slot.call = &mine->calls_.emplace_back();
  slot.key = key;
  return slot.call;
}

}  // namespace stoker::core
