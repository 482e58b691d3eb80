#include "templates/expression/scalar.hpp"

#include <bit>
#include <cmath>
#include <utility>

#include "base/numbers.hpp"
#include "base/numeric/float_format.hpp"

namespace stoker::templates {
namespace {

using Bits = std::optional<std::uint64_t>;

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
  if (dtype == DType::f32) {  // The common case, left to the processor.
    // Halfway between the largest float and the next power of two.
    if (std::isfinite(number) && std::abs(number) >= 0x1.ffffffp127) return std::nullopt;
    return std::bit_cast<std::uint32_t>(static_cast<float>(number));
  }
  if (const FloatFormat* format = float_format(dtype)) {
    if (!format->holds(number)) return std::nullopt;
    const std::uint64_t code = format->encode(number);
    if (dtype == DType::f8e8m0 && format->decode(code) != number) return std::nullopt;
    return code;
  }
  const auto whole = whole_number(number);
  return whole ? encode_integer(*whole, dtype) : std::nullopt;
}

}  // namespace stoker::templates
