#pragma once

// What is known of one scalar of a kernel at one point, over all the ways of getting there.

#include <cstdint>
#include <optional>

namespace stoker::check {

struct IntegerType {
  std::uint8_t bits = 64;
  bool is_signed = true;
};

enum class Operator : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  remainder,
  shift_left,
  shift_right,
  bit_and,
  bit_or,
  bit_xor,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
};

// Memory is counted in cells, and a cell holds one Scalar. The default is "anything", which every
// floating-point number is.
struct Scalar {
  enum class Kind : std::uint8_t {
    number,    // Its `known` lowest bits are those of `bits`.
    unset,     // No correct program reads it, so merging it with a value gives that value.
    pointer,   // To one of `count` cells that start at `bits` and lie `step` apart.
    argument,  // Somewhere in the memory that the kernel's parameter number `bits` points to.
    text,      // The program's string number `bits`.
  };

  static constexpr Scalar constant(std::int64_t number) {
    return {.known = 64, .bits = static_cast<std::uint64_t>(number)};
  }
  static constexpr Scalar multiple_of(std::uint64_t power_of_two) {
    return {.known = static_cast<std::uint8_t>(__builtin_ctzll(power_of_two))};
  }
  static constexpr Scalar address(std::uint64_t cell) {
    return {.kind = Kind::pointer, .count = 1, .bits = cell};
  }

  std::optional<std::int64_t> number() const {
    if (kind != Kind::number || known != 64) return std::nullopt;
    return static_cast<std::int64_t>(bits);
  }
  std::optional<bool> truth() const;
  std::optional<bool> is_multiple_of(std::uint64_t power_of_two) const;
  // Whether the two can agree in their `low` lowest bits.
  bool may_equal(const Scalar& other, unsigned low = 64) const;

  friend bool operator==(const Scalar&, const Scalar&) = default;

  Kind kind = Kind::number;
  std::uint8_t known = 0;
  // Of a number that is an address in one of the chip's memories: the machine's name for that
  // memory, plus 1.
  std::uint8_t space = 0;
  bool may_be_null = false;
  std::uint32_t count = 0;
  std::uint32_t step = 0;
  // The array that a pointer is in. Both are 0 if there is none.
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  std::uint64_t bits = 0;
};

// What holds for both.
Scalar merge(const Scalar& a, const Scalar& b);

Scalar convert(const Scalar& value, IntegerType type);
// Both operands have `type`, but for a shift's count.
Scalar compute(Operator op, const Scalar& a, const Scalar& b, IntegerType type = {});
// `pointer + index`, for elements of `stride` cells, or of `bytes` in one of the chip's memories.
Scalar advance(const Scalar& pointer, const Scalar& index, std::uint32_t stride,
               std::uint32_t bytes);

}  // namespace stoker::check
