#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <stoker/kernel.hpp>

#include "base/digest.hpp"
#include "runtime/launch/loaded_kernel.hpp"

namespace stoker::core {

// A template's call with all worked out that its dtypes, shapes and values decide, so that the next
// such call only fills in its pointers.
class PreparedCall {
 public:
  static constexpr std::size_t kMostArguments = 16;

  // `packed` has been launched with `config` once, and so fits the kernel.
  void prepare(const LoadedKernel& kernel, const LaunchConfig& config,
               const templates::PackedArguments& packed, std::span<const Argument> arguments);

  // `arguments` are of the same kinds as those that it was prepared with.
  void launch(std::span<const Argument> arguments, void* stream) {
    if (function_ == nullptr) return;
    for (const auto [parameter, place] : std::span(tensors_.data(), tensor_count_))
      storage_[parameter] = std::bit_cast<std::uint64_t>(std::get<Tensor>(arguments[place]).data());
    definition_->check_overlaps(storage_.data(), extents_.data(), places_.data(), arguments);
    if (!maps_.empty()) fill_maps();
    for (const auto [parameter, place] : std::span(structs_.data(), struct_count_))
      pointers_[parameter] = std::get<Bytes>(arguments[place]).data;
    config_.stream = stream;
    function_->launch(config_, pointers_.data(), {sizes_.data(), count_}, arguments);
  }

 private:
  // A kernel's parameter that each call fills from one of its arguments.
  struct Gap {
    std::uint8_t parameter;
    std::uint8_t place;
  };

  struct Map : templates::PackedArguments::Map {
    Digest shape_key;
  };

  void fill_maps();

  const backends::Function* function_ = nullptr;  // Null for an empty grid.
  const templates::Template* definition_ = nullptr;
  LaunchConfig config_;
  std::uint32_t count_ = 0;
  std::uint32_t tensor_count_ = 0;
  std::uint32_t struct_count_ = 0;
  std::array<Gap, kMostArguments> tensors_{};
  std::array<Gap, kMostArguments> structs_{};
  std::array<const void*, kMostArguments> pointers_{};
  std::array<std::uint64_t, kMostArguments> storage_{};
  std::array<std::uint64_t, kMostArguments> extents_{};
  std::array<std::uint32_t, kMostArguments> sizes_{};
  std::array<std::int8_t, kMostArguments> places_{};
  std::vector<Map> maps_;
};

// The calling thread's latest calls, by their hashes. Being its own, they need no lock.
class PreparedCalls {
 public:
  static PreparedCall* find(const Digest& key) {
    if (mine == nullptr) return nullptr;
    for (const Slot& slot : mine->sets_[key.low % kSets]) {
      if (slot.key == key) return slot.call;
    }
    return nullptr;
  }

  // A place for a new call, which the oldest in its set may give up. Null while the thread ends.
  static PreparedCall* make_room(const Digest& key);

 private:
  friend PreparedCall;

  // A tensor map that this thread has made. Calls share them, since one shape of call meets every
  // layer's weights, and one layer's weights meet every shape of call.
  struct KnownMap {
    Digest shape_key;
    std::uint64_t address = 0;
    decltype(templates::TensorMap::bytes) bytes;
  };

  static constexpr int kKnownMapBits = 12;
  static constexpr std::size_t kSets = 256;
  static constexpr std::size_t kWays = 4;

  struct Slot {
    Digest key;
    PreparedCall* call = nullptr;
  };
  class Owner;

  static inline thread_local constinit PreparedCalls* mine = nullptr;

  std::array<std::array<Slot, kWays>, kSets> sets_;
  std::vector<PreparedCall> calls_;   // Never moved. Only the pages in use take up memory.
  std::vector<KnownMap> known_maps_;  // Empty until a call has a map.
};

}  // namespace stoker::core
