#include "templates/manifest/strides.hpp"

#include <algorithm>
#include <bit>

namespace stoker::templates {
namespace {

std::int64_t stride_bits(const Tensor& tensor, std::size_t axis) {
  return tensor.stride(axis) * bits_of(tensor.dtype());
}

// With addresses taken modulo `period`, how far the tensor reaches from its start. All in bits.
std::int64_t reach_within(const Tensor& tensor, std::int64_t period) {
  std::int64_t reach = bits_of(tensor.dtype());
  for (std::size_t axis = 0; axis < tensor.shape().size(); ++axis)
    reach += (tensor.shape()[axis] - 1) * (stride_bits(tensor, axis) % period);
  return reach;
}

}  // namespace

std::optional<std::size_t> extent_of(const Tensor& tensor) {
  const std::span<const std::int64_t> shape = tensor.shape();
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; })) return std::nullopt;
  if (std::ranges::count(shape, 0) > 0) return 0;
  std::int64_t elements = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const std::int64_t stride = tensor.is_dense() ? elements : tensor.stride(axis);
    std::int64_t more = 0;
    if (stride < 0 || __builtin_mul_overflow(shape[axis] - 1, stride, &more) ||
        __builtin_add_overflow(elements, more, &elements)) {
      return std::nullopt;
    }
  }
  std::int64_t bits = 0;
  if (__builtin_mul_overflow(elements, bits_of(tensor.dtype()), &bits)) return std::nullopt;
  return (static_cast<std::size_t>(bits) + 7) / 8;
}

std::optional<Tensor> with_rank(const Tensor& tensor, std::size_t rank) {
  const std::span<const std::int64_t> old = tensor.shape();
  const std::size_t merged = old.size() + 1 - rank;
  std::array<std::int64_t, Tensor::kMaxRank> shape = {1};
  std::array<std::int64_t, Tensor::kMaxRank> strides{};
  for (std::size_t axis = merged; axis-- > 0;) {
    if (old[axis] < 0) return std::nullopt;
    if (shape[0] == 1) strides[0] = tensor.stride(axis);
    std::int64_t next = 0;
    if (__builtin_mul_overflow(shape[0], strides[0], &next)) return std::nullopt;
    if (!tensor.is_dense() && old[axis] != 1 && tensor.stride(axis) != next) return std::nullopt;
    if (__builtin_mul_overflow(shape[0], old[axis], &shape[0])) return std::nullopt;
  }
  for (std::size_t axis = 1; axis < rank; ++axis) {
    shape[axis] = old[merged + axis - 1];
    strides[axis] = tensor.stride(merged + axis - 1);
  }
  return Tensor(tensor.data(), tensor.dtype(), std::span(shape).first(rank),
                std::span(strides).first(rank));
}

// No element is repeated if each dimension steps over all that those with smaller strides cover.
bool repeats_elements(const Tensor& tensor) {
  if (tensor.is_dense()) return false;
  const std::span<const std::int64_t> shape = tensor.shape();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::int64_t covered = 1;
    for (std::size_t other = 0; other < shape.size(); ++other) {
      if (other != axis && tensor.stride(other) <= tensor.stride(axis))
        covered += (shape[other] - 1) * tensor.stride(other);
    }
    if (shape[axis] > 1 && tensor.stride(axis) < covered) return true;
  }
  return false;
}

bool coincide(const Tensor& a, const Tensor& b) {
  if (a.data() != b.data()) return false;
  if (a.is_dense() && b.is_dense()) return extent_of(a) == extent_of(b);
  if (!std::ranges::equal(a.shape(), b.shape())) return false;
  for (std::size_t axis = 0; axis < a.shape().size(); ++axis) {
    if (stride_bits(a, axis) != stride_bits(b, axis)) return false;
  }
  return true;
}

// They do if, modulo one of their strides, they take up separate ranges.
bool interleave(const Tensor& a, const Tensor& b) {
  const std::int64_t distance =
      8 * (std::bit_cast<std::intptr_t>(b.data()) - std::bit_cast<std::intptr_t>(a.data()));
  for (const Tensor* strided : {&a, &b}) {
    for (std::size_t axis = 0; !strided->is_dense() && axis < strided->shape().size(); ++axis) {
      const std::int64_t period = strided->shape()[axis] > 1 ? stride_bits(*strided, axis) : 0;
      if (period == 0) continue;
      const std::int64_t start = (distance % period + period) % period;
      if (start >= reach_within(a, period) && reach_within(b, period) <= period - start)
        return true;
    }
  }
  return false;
}

}  // namespace stoker::templates
