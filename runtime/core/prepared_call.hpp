#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <stoker/kernel.hpp>

#include "cache/digest.hpp"
#include "runtime/core/loaded_kernel.hpp"

namespace stoker::core {

// A template's call with all worked out that its dtypes, shapes and values decide, so that the next
// such call only fills in its pointers. Each thread keeps a few, and so needs no lock.
class PreparedCall {
 public:
  // The calling thread's place for a call with this hash. It may hold another call.
  static PreparedCall& place_for(const cache::Digest& key);

  bool holds(const cache::Digest& key) const { return kernel_ != nullptr && key_ == key; }
  // Leaves out a call with many arguments.
  void keep(const cache::Digest& key, const LoadedKernel& kernel, const LaunchConfig& config,
            const templates::PackedArguments& packed);
  void launch(std::span<const Argument> arguments, void* stream) const;

 private:
  static constexpr std::size_t kCapacity = 16;

  cache::Digest key_;
  const LoadedKernel* kernel_ = nullptr;
  LaunchConfig config_;
  std::size_t count_ = 0;
  std::array<std::uint64_t, kCapacity> storage_{};
  std::array<std::uint32_t, kCapacity> sizes_{};
  std::array<std::int8_t, kCapacity> places_{};
};

}  // namespace stoker::core
