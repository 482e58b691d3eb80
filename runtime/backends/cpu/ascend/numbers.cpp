#include "runtime/backends/cpu/ascend/numbers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include <host/ascend/model/number.h>

namespace stoker::ascend {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are kept as the chip has them");

// Holds any integer element, signed or not.
using Integer = __int128_t;

constexpr Types kSigned{Type::i8, Type::i16, Type::i32, Type::i64};

bool is_integer(Type type) { return table::kIntegers.has(type); }

Integer integer_of(Type type, const std::byte* element) {
  const std::uint64_t bits = bits_of(type, element);
  const unsigned spare = 64 - 8 * size_of(type);
  if (kSigned.has(type)) return static_cast<std::int64_t>(bits << spare) >> spare;
  return bits;
}

void set_saturated(Type type, std::byte* element, Integer value) {
  const Integer limit = Integer{1} << (8 * size_of(type) - (kSigned.has(type) ? 1 : 0));
  set_bits(type, element, std::clamp<Integer>(value, kSigned.has(type) ? -limit : 0, limit - 1));
}

double to_whole(double value, Rounding mode) {
  switch (mode) {
    case Rounding::floor:
      return std::floor(value);
    case Rounding::ceil:
      return std::ceil(value);
    case Rounding::round:
      return std::round(value);
    case Rounding::trunc:
      return std::trunc(value);
    default:
      return std::isfinite(value) ? std::copysign(value - std::remainder(value, 1.0), value)
                                  : value;
  }
}

// Rounding to odd first lets a second rounding to a narrower format come out right.
double to_odd_double(Integer value) {
  constexpr int kLost = 11;
  const auto magnitude = static_cast<std::uint64_t>(value < 0 ? -value : value);
  if (magnitude >> 53 == 0) return static_cast<double>(value);
  const auto odd =
      static_cast<double>(shift_rounding(magnitude, kLost, false, stoker_host::Round::odd));
  return std::ldexp(value < 0 ? -odd : odd, kLost);
}

double real_result(Function function, double a, double b, double old) {
  switch (function) {
    case Function::add:
      return a + b;
    case Function::sub:
      return a - b;
    case Function::mul:
      return a * b;
    case Function::div:
      return a / b;
    case Function::max:
      return std::isnan(b) ? b : std::max(a, b);
    case Function::min:
      return std::isnan(b) ? b : std::min(a, b);
    case Function::leaky_relu:
      return a < 0 ? a * b : a;
    case Function::abs:
      return std::fabs(a);
    case Function::sqrt:
      return std::sqrt(a);
    case Function::rsqrt:
      return 1 / std::sqrt(a);
    case Function::exp:
      return std::exp(a);
    case Function::ln:
      return std::log(a);
    case Function::reciprocal:
      return 1 / a;
    case Function::relu:
      return a <= 0 ? 0 : a;
    case Function::negate:
      return -a;
    case Function::abs_sub:
      return std::fabs(a - b);
    case Function::exp_sub:
      return std::exp(a - b);
    case Function::add_product:
      return a * b + old;
    default:
      return a * old + b;
  }
}

std::uint64_t integer_result(Function function, Integer a, Integer b, Integer old) {
  const auto low = [](Integer value) { return static_cast<std::uint64_t>(value); };
  const auto shift = static_cast<int>(std::min<std::uint64_t>(low(b), 64));
  switch (function) {
    case Function::add:
      return a + b;
    case Function::sub:
      return a - b;
    case Function::mul:
      return low(a) * low(b);
    case Function::div:
      return b == 0 ? -1 : a / b;
    case Function::max:
      return std::max(a, b);
    case Function::min:
      return std::min(a, b);
    case Function::bit_and:
      return a & b;
    case Function::bit_or:
      return a | b;
    case Function::bit_xor:
      return a ^ b;
    case Function::negate:
      return -a;
    case Function::bit_not:
      return ~a;
    case Function::shift_left:
      return shift == 64 ? 0 : low(a) << shift;
    case Function::shift_right:
      return a >> shift;
    case Function::abs:
      return a < 0 ? -a : a;
    case Function::relu:
      return a < 0 ? 0 : a;
    case Function::add_product:
      return low(a) * low(b) + low(old);
    default:
      return low(a) * low(old) + low(b);
  }
}

template <typename Number>
bool compare(Function comparison, Number a, Number b) {
  switch (comparison) {
    case Function::less:
      return a < b;
    case Function::greater:
      return a > b;
    case Function::equal:
      return a == b;
    case Function::less_equal:
      return a <= b;
    case Function::greater_equal:
      return a >= b;
    default:
      return a != b;
  }
}

}  // namespace

std::uint64_t bits_of(Type type, const std::byte* element) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(type));
  return bits;
}

void set_bits(Type type, std::byte* element, std::uint64_t bits) {
  std::memcpy(element, &bits, size_of(type));
}

double value_of(Type type, const std::byte* element) {
  if (type == Type::f32) {
    float value;
    std::memcpy(&value, element, sizeof(value));
    return value;
  }
  if (is_integer(type)) return to_odd_double(integer_of(type, element));
  return decode(format_of(type), bits_of(type, element));
}

void set_value(Type type, std::byte* element, double value, Rounding mode) {
  if (!is_integer(type))
    return set_bits(type, element, encode(format_of(type), value, round_of(mode)));
  const double whole = std::isnan(value) ? 0 : std::clamp(to_whole(value, mode), -0x1p64, 0x1p64);
  set_saturated(type, element, static_cast<Integer>(whole));
}

void compute(Function function, Type result_type, std::byte* result, Type type, const std::byte* a,
             const std::byte* b, const std::byte* old) {
  if (is_integer(type)) {
    const auto get = [&](const std::byte* x) { return x != nullptr ? integer_of(type, x) : 0; };
    set_bits(result_type, result, integer_result(function, get(a), get(b), get(old)));
  } else {
    const auto get = [](Type of, const std::byte* x) { return x != nullptr ? value_of(of, x) : 0; };
    set_value(result_type, result,
              real_result(function, get(type, a), get(type, b), get(result_type, old)));
  }
}

void count_from(Type type, std::byte* result, const std::byte* start, std::int64_t count) {
  is_integer(type) ? set_bits(type, result, count)
                   : set_value(type, result, static_cast<double>(count));
  compute(Function::add, type, result, type, result, start);
}

void reduce_pairwise(Function function, Type type, std::span<std::uint64_t> parts) {
  const auto at = [&](std::size_t i) { return reinterpret_cast<std::byte*>(&parts[i]); };
  for (std::size_t step = 1; step < parts.size(); step *= 2) {
    for (std::size_t i = 0; i + step < parts.size(); i += 2 * step) {
      compute(function, type, at(i), type, at(i), at(i + step));
    }
  }
}

bool holds(Function comparison, Type type, const std::byte* a, const std::byte* b) {
  return is_integer(type) ? compare(comparison, integer_of(type, a), integer_of(type, b))
                          : compare(comparison, value_of(type, a), value_of(type, b));
}

void convert(Type to, std::byte* result, Type from, const std::byte* element, Rounding mode) {
  if (is_integer(from) && is_integer(to)) {
    return set_saturated(to, result, integer_of(from, element));
  }
  const double value = value_of(from, element);
  set_value(to, result, from == to ? to_whole(value, mode) : value, mode);
}

void cast(Type to, std::byte* result, Type from, const std::byte* element, Rounding mode,
          bool saturates) {
  const double value = value_of(from, element);
  if (saturates && !is_integer(to)) {
    set_bits(to, result,
             encode(format_of(to), std::isnan(value) ? 0 : value, round_of(mode), true));
  } else if (saturates || !is_integer(to) || !std::isfinite(value)) {
    convert(to, result, from, element, mode);
  } else if (is_integer(from)) {
    set_bits(to, result, integer_of(from, element));
  } else {
    set_bits(to, result, static_cast<Integer>(std::fmod(to_whole(value, mode), 0x1p64)));
  }
}

double packed_value(Type type, std::byte pair, std::size_t which) {
  const unsigned code = std::to_integer<unsigned>(pair >> 4 * which) & 15;
  if (type == Type::i4) return static_cast<int>(code ^ 8) - 8;
  return decode(stoker_host::kE2M1, code);
}

void set_packed(Type type, std::byte& pair, std::size_t which, double value, Rounding mode) {
  if (std::isnan(value)) value = 0;
  const unsigned code = type == Type::i4
                            ? static_cast<int>(std::clamp(to_whole(value, mode), -8.0, 7.0)) & 15
                            : encode(stoker_host::kE2M1, value, round_of(mode), true);
  pair = (pair & std::byte{0xf0} >> 4 * which) | static_cast<std::byte>(code << 4 * which);
}

}  // namespace stoker::ascend
