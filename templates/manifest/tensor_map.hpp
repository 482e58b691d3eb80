#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace stoker::templates {

// What Hopper's copy engine (TMA) reads to move tiles of a tensor. Only the driver can make one.
struct alignas(64) TensorMap {
  std::array<std::byte, 128> bytes;
};

// All that a tensor map is made from but the tensor's address. Axis 0 is the innermost, as in the
// driver. It has no padding, so its bytes can be hashed.
struct TensorMapShape {
  static constexpr std::size_t kMaxRank = 5;

  std::array<std::uint64_t, kMaxRank> sizes;
  std::array<std::uint64_t, kMaxRank> strides;  // In bytes.
  std::array<std::uint32_t, kMaxRank> box;
  std::uint32_t rank;  // 0 for a tensor that is absent or empty, whose map is all zeros.
  std::uint32_t dtype;
  std::uint32_t swizzle_bytes;
};

}  // namespace stoker::templates
