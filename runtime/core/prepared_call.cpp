#include "runtime/core/prepared_call.hpp"

namespace stoker::core {

PreparedCall& PreparedCall::place_for(const cache::Digest& key) {
  constexpr std::size_t kPlaces = 64;
  thread_local constinit std::array<PreparedCall, kPlaces> places;
  return places[key.low % kPlaces];
}

void PreparedCall::keep(const cache::Digest& key, const LoadedKernel& kernel,
                        const LaunchConfig& config, const templates::PackedArguments& packed) {
  if (packed.count > kCapacity) return;
  key_ = key;
  kernel_ = &kernel;
  config_ = config;
  count_ = packed.count;
  for (std::size_t i = 0; i < count_; ++i) {
    sizes_[i] = packed.sizes[i];
    places_[i] = packed.places[i];
    if (places_[i] < 0) storage_[i] = packed.storage[i];
  }
}

void PreparedCall::launch(std::span<const Argument> arguments, void* stream) const {
  std::array<const void*, kCapacity> addresses;
  std::array<const void*, kCapacity> pointers;
  for (std::size_t i = 0; i < count_; ++i) {
    if (places_[i] < 0) {
      pointers[i] = &storage_[i];
    } else if (const auto* tensor = std::get_if<Tensor>(&arguments[places_[i]])) {
      addresses[i] = tensor->data();
      pointers[i] = &addresses[i];
    } else {
      pointers[i] = std::get<Bytes>(arguments[places_[i]]).data;
    }
  }
  LaunchConfig config = config_;
  config.stream = stream;
  kernel_->launch(config, pointers.data(), {sizes_.data(), count_});
}

}  // namespace stoker::core
