#include "templates/engine/scalar.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/numbers.hpp"

namespace stoker::templates {
namespace {

using Bits = std::optional<std::uint64_t>;

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;
  std::uint64_t largest;
  Bits infinity;
  Bits nan;
};

Bits encode_float(double number, const FloatFormat& format) {
  if (std::isnan(number)) return format.nan;
  const std::uint64_t sign = std::uint64_t{std::signbit(number)}
                             << (format.exponent_bits + format.fraction_bits);
  if (std::isinf(number)) return format.infinity ? Bits(sign | *format.infinity) : std::nullopt;

  // Subnormals share the lowest exponent, and a fraction that rounds up carries into the next.
  const int lowest = 2 - (1 << (format.exponent_bits - 1));
  const int exponent = number == 0 ? lowest : std::max(std::ilogb(number), lowest);
  const double scaled = std::ldexp(std::abs(number), format.fraction_bits - exponent);
  const std::uint64_t bits =
      (static_cast<std::uint64_t>(exponent - lowest) << format.fraction_bits) +
      static_cast<std::uint64_t>(std::nearbyint(scaled));
  return bits <= format.largest ? Bits(sign | bits) : std::nullopt;
}

Bits encode_power_of_two(double number) {
  int exponent = 0;
  if (std::frexp(number, &exponent) != 0.5 || exponent < -126 || exponent > 128) return {};
  return exponent + 126;
}

template <typename T>
Bits if_within(std::int64_t number) {
  if (!std::in_range<T>(number)) return std::nullopt;
  return static_cast<std::make_unsigned_t<T>>(number);
}

}  // namespace

Bits encode_integer(std::int64_t number, DType dtype) {
  switch (dtype) {
    case DType::i8:
      return if_within<std::int8_t>(number);
    case DType::u8:
      return if_within<std::uint8_t>(number);
    case DType::i32:
      return if_within<std::int32_t>(number);
    case DType::u32:
      return if_within<std::uint32_t>(number);
    case DType::i64:
      return if_within<std::int64_t>(number);
    case DType::u64:
      return if_within<std::uint64_t>(number);
    case DType::boolean:
      return number == 0 || number == 1 ? Bits(number) : std::nullopt;
    default:
      return encode_real(static_cast<double>(number), dtype);
  }
}

Bits encode_real(double number, DType dtype) {
  switch (dtype) {
    case DType::f32:
      // Halfway between the largest float and the next power of two.
      if (std::isfinite(number) && std::abs(number) >= 0x1.ffffffp127) return std::nullopt;
      return std::bit_cast<std::uint32_t>(static_cast<float>(number));
    case DType::f16:
      return encode_float(number, {5, 10, 0x7BFF, 0x7C00, 0x7E00});
    case DType::bf16:
      return encode_float(number, {8, 7, 0x7F7F, 0x7F80, 0x7FC0});
    case DType::f8e4m3:
      return encode_float(number, {4, 3, 0x7E, std::nullopt, 0x7F});
    case DType::f8e5m2:
      return encode_float(number, {5, 2, 0x7B, 0x7C, 0x7E});
    case DType::f4e2m1:
      return encode_float(number, {2, 1, 0x7, std::nullopt, std::nullopt});
    case DType::f8e8m0:
      return encode_power_of_two(number);
    default:
      const auto whole = whole_number(number);
      return whole ? encode_integer(*whole, dtype) : std::nullopt;
  }
}

}  // namespace stoker::templates
