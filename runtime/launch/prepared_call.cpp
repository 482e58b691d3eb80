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
    places_[i] = packed.places[i];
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
  maps_.clear();
  for (const auto& map : std::span(packed.maps).first(packed.map_count))
    maps_.push_back(
        {map, digest_of({reinterpret_cast<const char*>(&map.shape), sizeof map.shape})});
  for (const Map& map : maps_) pointers_[map.parameter] = &map.encoded;
  if (!maps_.empty()) PreparedCalls::mine->known_maps_.resize(1 << PreparedCalls::kKnownMapBits);
}

void PreparedCall::fill_maps() {
  for (Map& map : maps_) {
    const std::uint64_t address = storage_[map.parameter];
    // Fibonacci hashing, since the addresses are multiples of large powers of two.
    const std::uint64_t hash = (address ^ map.shape_key.low) * 0x9e3779b97f4a7c15;
    auto& known = PreparedCalls::mine->known_maps_[hash >> (64 - PreparedCalls::kKnownMapBits)];
    if (known.address == address && known.shape_key == map.shape_key) {
      map.encoded.bytes = known.bytes;
    } else {
      function_->encode_map(map.shape, address, map.encoded);
      known = {map.shape_key, address, map.encoded.bytes};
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
