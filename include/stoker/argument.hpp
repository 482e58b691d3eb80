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

// A view of a dense, row-major array in a device's memory.
class Tensor {
 public:
  static constexpr std::size_t kMaxRank = 8;
  // The largest alignment that a template can require: that of the widest loads and stores.
  static constexpr std::size_t kMaxAlignment = 16;

  // A placeholder for an optional tensor that a call leaves out.
  Tensor() = default;
  Tensor(const void* data, DType dtype, List<std::int64_t> shape)
      : data_(data), dtype_(dtype), rank_(shape.size()) {
    if (rank_ > kMaxRank) throw InputError("a tensor has at most 8 dimensions");
    for (std::size_t axis = 0; axis < rank_; ++axis) shape_[axis] = shape[axis];
  }
  Tensor(const Tensor&) = default;
  Tensor& operator=(const Tensor&) = default;
  // Copies a temporary field by field, so that the compiler builds it in a call's argument list.
  // A wide copy of fields that were only just written would stall the processor.
  template <std::same_as<Tensor> T>
  Tensor(T&& other) : Tensor(other.data_, other.dtype_, other.shape()) {}

  const void* data() const { return data_; }
  DType dtype() const { return dtype_; }
  std::span<const std::int64_t> shape() const { return {shape_.data(), rank_}; }
  bool is_absent() const { return data_ == nullptr && rank_ == 0; }

 private:
  const void* data_ = nullptr;
  DType dtype_ = DType::u8;
  std::size_t rank_ = 0;
  std::array<std::int64_t, kMaxRank> shape_{};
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
