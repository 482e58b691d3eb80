#include "base/numeric/host_tensor.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include <stoker/error.hpp>
#include <stoker/value.hpp>

#include "base/numeric/float_format.hpp"

namespace stoker {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are read by their low bytes");

// Generated values repeat after this many, so that gigabytes of weights cost only a copy. It is
// twice a prime: whole bytes of any dtype, and in step with no tile.
constexpr std::size_t kPeriod = 2 * 524287;

InputError too_large() {
  return InputError(fmt::format("its shape needs more than this machine's {:.1f} GiB of memory",
                                static_cast<double>(physical_memory()) / (1 << 30)));
}

}  // namespace

std::size_t physical_memory() {
  return static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES)) * ::sysconf(_SC_PAGESIZE);
}

std::size_t element_count(std::span<const std::int64_t> shape) {
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  std::size_t count = 1;
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count) || count > physical_memory())
      throw too_large();
  }
  return count;
}

HostTensor::HostTensor(DType dtype, std::vector<std::int64_t> shape)
    : dtype_(dtype), shape_(std::move(shape)), size_(element_count(shape_)) {
  const std::size_t bytes = (size_ * bits_of(dtype) + 7) / 8;
  if (bytes > physical_memory()) throw too_large();
  bytes_.resize(bytes);
}

std::uint64_t HostTensor::code(std::size_t index) const {
  if (dtype_ == DType::f4e2m1) {
    return (static_cast<unsigned char>(bytes_[index / 2]) >> (index % 2 * 4)) & 0xf;
  }
  const std::size_t width = bits_of(dtype_) / 8;
  std::uint64_t code = 0;
  std::memcpy(&code, &bytes_[index * width], width);
  return code;
}

void HostTensor::set_code(std::size_t index, std::uint64_t code) {
  if (dtype_ == DType::f4e2m1) {
    const std::size_t shift = index % 2 * 4;
    char& pair = bytes_[index / 2];
    pair = static_cast<char>((pair & ~(0xf << shift)) | (code << shift));
    return;
  }
  const std::size_t width = bits_of(dtype_) / 8;
  std::memcpy(&bytes_[index * width], &code, width);
}

double HostTensor::value(std::size_t index) const {
  const std::uint64_t bits = code(index);
  if (const FloatFormat* format = float_format(dtype_)) return format->decode(bits);
  switch (dtype_) {
    case DType::i8:
      return static_cast<std::int8_t>(bits);
    case DType::i32:
      return static_cast<std::int32_t>(bits);
    case DType::i64:
      return static_cast<double>(static_cast<std::int64_t>(bits));
    default:
      return static_cast<double>(bits);
  }
}

void HostTensor::set_value(std::size_t index, double value) {
  const FloatFormat* format = float_format(dtype_);
  set_code(index, format ? format->encode(value) : static_cast<std::int64_t>(value));
}

void HostTensor::fill(const CallLayout::TensorSpec& spec) {
  // The standard fixes this engine's output, but not that of its distributions.
  std::mt19937_64 random(Name(spec.name).hash());
  const FloatFormat* format = float_format(dtype_);
  const std::size_t count = spec.fill ? size_ : std::min(size_, kPeriod);
  for (std::size_t i = 0; i < count; ++i) {
    if (spec.fill) {
      const double wanted =
          spec.fill(static_cast<std::int64_t>(i), static_cast<std::int64_t>(random() >> 33));
      const bool is_convertible = format != nullptr || std::abs(wanted) < 0x1p63;
      if (is_convertible) set_value(i, wanted);
      if (!is_convertible || (format == nullptr && value(i) != wanted)) {
        throw InputError(fmt::format("its \"fill\" gives {} at index {}, which is not a valid {}",
                                     wanted, i, name_of(dtype_)));
      }
    } else if (format == nullptr) {
      set_code(i, random() % (dtype_ == DType::boolean ? 2 : 8));
    } else {
      const double unit = static_cast<double>((random() >> 40) + 1) * 0x1p-24;
      set_value(i, format->fraction_bits != 0 ? 1 - 2 * unit : unit);
    }
  }
  if (count == size_) return;
  const std::size_t period = count * bits_of(dtype_) / 8;
  for (std::size_t at = period; at < bytes_.size(); at += period)
    std::memcpy(&bytes_[at], bytes_.data(), std::min(period, bytes_.size() - at));
}

}  // namespace stoker
