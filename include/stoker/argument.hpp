#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <variant>

#include <stoker/dtype.hpp>
#include <stoker/error.hpp>
#include <stoker/value.hpp>

namespace stoker {

// A view of an array in a device's memory.
class Tensor {
 public:
  static constexpr std::size_t kMaxRank = 8;
  // The most that a template can ask of an address. It serves the widest loads and stores.
  static constexpr std::size_t kMaxAlignment = 16;

  // Holds the place of a tensor that a call does without.
  Tensor() {}  // NOLINT(modernize-use-equals-default): it leaves `strides_` alone.
  // Dense and row-major.
  Tensor(const void* data, DType dtype, List<std::int64_t> shape)
      : data_(data), dtype_(dtype), rank_(shape.size()) {
    if (rank_ > kMaxRank) throw InputError("a tensor has at most 8 dimensions");
    for (std::size_t axis = 0; axis < rank_; ++axis) shape_[axis] = shape[axis];
  }
  // `strides` are in elements. A template takes those that its "strides" allow.
  Tensor(const void* data, DType dtype, List<std::int64_t> shape, List<std::int64_t> strides)
      : Tensor(data, dtype, shape) {
    if (strides.size() != rank_) throw InputError("a tensor needs one stride for each dimension");
    // The stride of a dimension of size 1 means nothing, so it is given the dense one.
    std::uint64_t dense = 1;
    for (std::size_t axis = rank_; axis-- > 0;) {
      strides_[axis] = shape_[axis] == 1 ? static_cast<std::int64_t>(dense) : strides[axis];
      is_dense_ = is_dense_ && static_cast<std::uint64_t>(strides_[axis]) == dense;
      dense = static_cast<std::uint64_t>(strides_[axis]) * static_cast<std::uint64_t>(shape_[axis]);
    }
    for (std::size_t axis = 0; !is_dense_ && axis < rank_; ++axis) is_dense_ = shape_[axis] == 0;
  }
  Tensor(const Tensor&) = default;
  Tensor& operator=(const Tensor&) = default;
  // Takes a temporary field by field, so that the compiler builds it straight in a call's list.
  // A wide copy of fields that were only just written would stall the processor.
  template <std::same_as<Tensor> T>
  Tensor(T&& other) : Tensor(other.data_, other.dtype_, other.shape()) {
    is_dense_ = other.is_dense_;
    for (std::size_t axis = 0; !is_dense_ && axis < rank_; ++axis)
      strides_[axis] = other.strides_[axis];
  }

  const void* data() const { return data_; }
  DType dtype() const { return dtype_; }
  std::span<const std::int64_t> shape() const { return {shape_.data(), rank_}; }
  bool is_absent() const { return data_ == nullptr && rank_ == 0; }
  bool is_dense() const { return is_dense_; }
  // In elements.
  std::int64_t stride(std::size_t axis) const {
    if (!is_dense_) return strides_[axis];
    std::uint64_t dense = 1;
    while (++axis < rank_) dense *= static_cast<std::uint64_t>(shape_[axis]);
    return static_cast<std::int64_t>(dense);
  }

 private:
  const void* data_ = nullptr;
  DType dtype_ = DType::u8;
  bool is_dense_ = true;
  std::size_t rank_ = 0;
  std::array<std::int64_t, kMaxRank> shape_{};
  union {
    std::array<std::int64_t, kMaxRank> strides_;  // Not even cleared for a dense tensor.
  };
};

// A borrowed struct that a kernel takes by value, such as a tensor map.
struct Bytes {
  const void* data;
  std::size_t size;
};

template <typename T>
  requires std::is_trivially_copyable_v<T>
Bytes by_value(const T& object) {
  return {&object, sizeof(T)};
}

// One of a template's `args`.
using Argument = std::variant<Tensor, Value, Bytes>;

struct Dim3 {
  std::uint32_t x = 1;
  std::uint32_t y = 1;
  std::uint32_t z = 1;

  constexpr std::uint64_t volume() const { return std::uint64_t{x} * y * z; }
  friend bool operator==(const Dim3&, const Dim3&) = default;
};

// On Ascend, grid.x is the number of blocks and shared_bytes the dynamic UB.
struct LaunchConfig {
  Dim3 grid;
  Dim3 block;
  std::uint32_t shared_bytes = 0;
  Dim3 cluster;
  void* stream = nullptr;             // The back end's own handle; null is its default stream.
  bool cooperative = false;           // All blocks are resident at once.
  bool dependent = false;             // May start before the stream's previous kernel has ended.
  std::uint16_t timeout_seconds = 0;  // On Ascend, in place of LAUNCH_TIMEOUT.
};

}  // namespace stoker
