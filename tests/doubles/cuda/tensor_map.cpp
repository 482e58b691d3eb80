// The rules are those that cuda.h gives for cuTensorMapEncodeTiled. Interleaved layouts and packed
// types are not imitated, and so are refused.

#include <bit>
#include <cstring>

#include "tests/doubles/cuda/state.hpp"

namespace stoker::doubles::cuda {

int cuTensorMapEncodeTiled(void* map, int type, std::uint32_t rank, void* address,
                           const std::uint64_t* sizes, const std::uint64_t* strides,
                           const std::uint32_t* box, const std::uint32_t* steps, int interleave,
                           int swizzle, int l2_promotion, int fill) {
  constexpr std::array<std::uint64_t, 13> kElementBytes = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  const auto is_aligned = [](const void* pointer, std::uintptr_t bytes) {
    return pointer != nullptr && std::bit_cast<std::uintptr_t>(pointer) % bytes == 0;
  };
  const auto is_in = [](auto value, auto least, auto most) {
    return std::cmp_greater_equal(value, least) && std::cmp_less_equal(value, most);
  };
  return guarded(__func__, [&](State& s) -> int {
    if (s.current() == nullptr) return kInvalidContext;
    if (s.device(s.current()->device)->arch < 90) return kNotSupported;
    if (!is_aligned(map, 64) || !is_aligned(address, 16) || !is_in(type, 0, 12) ||
        !is_in(rank, 1, 5) || interleave != 0 || !is_in(swizzle, 0, 3) ||
        !is_in(l2_promotion, 0, 3) || !is_in(fill, 0, type >= 6 ? 1 : 0)) {
      return kInvalidValue;
    }
    const std::uint64_t row_bytes = box[0] * kElementBytes[type];
    if (row_bytes % 16 != 0 || (swizzle != 0 && row_bytes > 16U << swizzle)) return kInvalidValue;

    TensorMap made{.address = address,
                   .rank = rank,
                   .type = type,
                   .swizzle = swizzle,
                   .l2_promotion = l2_promotion};
    for (std::uint32_t axis = 0; axis < rank; ++axis) {
      if (!is_in(sizes[axis], 1, 1LL << 32) || !is_in(box[axis], 1, 256) ||
          !is_in(steps[axis], 1, 8))
        return kInvalidValue;
      made.sizes[axis] = sizes[axis];
      made.box[axis] = box[axis];
      if (axis == 0) continue;
      if (strides[axis - 1] % 16 != 0 || strides[axis - 1] >> 40 != 0) return kInvalidValue;
      made.strides[axis - 1] = strides[axis - 1];
    }
    static_assert(sizeof made <= 128);
    std::memset(map, 0, 128);
    std::memcpy(map, &made, sizeof made);
    return kSuccess;
  });
}

}  // namespace stoker::doubles::cuda
