#include "tools/check/flow/value.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace stoker::check {
namespace {

constexpr std::uint64_t kMaxCandidates = 4096;

constexpr std::uint64_t mask_of(unsigned bits) {
  return bits >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << bits) - 1;
}

Scalar partly(std::uint64_t bits, unsigned known) {
  return {.known = static_cast<std::uint8_t>(std::min(known, 64U)), .bits = bits & mask_of(known)};
}

unsigned low_zeros(const Scalar& value) {
  return std::min<unsigned>(std::countr_zero(value.bits), value.known);
}

std::uint64_t last_of(const Scalar& pointer) {
  return pointer.bits + std::uint64_t{pointer.step} * (pointer.count - 1);
}

// Every cell of the pointer's array that is a whole number of steps from it.
Scalar spread(Scalar pointer, std::uint32_t step) {
  pointer.step = std::gcd(pointer.step, step);
  if (pointer.begin == pointer.end || pointer.step == 0) return {};
  pointer.bits = pointer.begin + (pointer.bits - pointer.begin) % pointer.step;
  pointer.count = (pointer.end - pointer.bits) / pointer.step + 1;  // With the one past the end.
  return pointer;
}

Scalar merge_pointers(const Scalar& a, const Scalar& b) {
  Scalar both = a;
  both.may_be_null = a.may_be_null || b.may_be_null;
  const std::uint64_t distance = std::max(a.bits, b.bits) - std::min(a.bits, b.bits);
  const auto step = static_cast<std::uint32_t>(std::gcd(distance, std::gcd(a.step, b.step)));
  if (a.begin != b.begin || a.end != b.end) both.begin = both.end = 0;
  if (step == 0 || (distance == 0 && a.count == b.count && a.step == b.step)) return both;
  // Taking the whole array at once ends a loop's search early.
  if (both.begin != both.end) return spread(both, step);

  both.bits = std::min(a.bits, b.bits);
  const std::uint64_t count = (std::max(last_of(a), last_of(b)) - both.bits) / step + 1;
  if (count > kMaxCandidates) return {};
  both.step = step;
  both.count = static_cast<std::uint32_t>(count);
  return both;
}

std::optional<bool> are_equal(const Scalar& a, const Scalar& b) {
  if (a.kind == Scalar::Kind::number && b.kind == Scalar::Kind::number) {
    if (!a.may_equal(b)) return false;
    return a.number() && b.number() ? std::optional(true) : std::nullopt;
  }
  const auto other = a.number() == 0 ? b.truth() : b.number() == 0 ? a.truth() : std::nullopt;
  return other ? std::optional(!*other) : std::nullopt;
}

std::optional<bool> is_less(const Scalar& a, const Scalar& b, IntegerType type) {
  if (!type.is_signed && b.number() == 0) return false;
  if (!a.number() || !b.number()) return std::nullopt;
  return type.is_signed ? *a.number() < *b.number() : a.bits < b.bits;
}

Scalar from_truth(std::optional<bool> truth, bool negate) {
  return truth ? Scalar::constant(*truth != negate) : Scalar{};
}

Scalar shift_right(const Scalar& a, unsigned count, IntegerType type) {
  if (!a.number()) return partly(a.bits >> count, a.known > count ? a.known - count : 0);
  return type.is_signed ? Scalar::constant(*a.number() >> count) : partly(a.bits >> count, 64);
}

Scalar divide(Operator op, const Scalar& a, const Scalar& b, IntegerType type) {
  const bool wants_quotient = op == Operator::divide;
  if (b.number().value_or(0) == 0 || (type.is_signed && b.number() == -1)) return {};
  if (a.number() && type.is_signed)
    return Scalar::constant(wants_quotient ? *a.number() / *b.number() : *a.number() % *b.number());
  if (a.number()) return partly(wants_quotient ? a.bits / b.bits : a.bits % b.bits, 64);

  const unsigned shift = low_zeros(b);
  // Division rounds a negative number up, and a shift rounds it down.
  const bool is_shift = std::has_single_bit(b.bits) && (!type.is_signed || low_zeros(a) >= shift);
  if (wants_quotient) return is_shift ? shift_right(a, shift, type) : Scalar{};
  if (is_shift && a.known >= shift) return partly(a.bits & mask_of(shift), 64);
  return partly(a.bits, std::min<unsigned>(a.known, shift));
}

Scalar compute_numbers(Operator op, const Scalar& a, const Scalar& b, IntegerType type) {
  const unsigned shared = std::min(a.known, b.known);
  const auto known_up_to_first_gap = [&](std::uint64_t decided) {
    return static_cast<unsigned>(std::countr_one(mask_of(shared) | decided));
  };
  const bool has_count = b.number() && b.bits < type.bits;
  switch (op) {
    case Operator::add:
      return partly(a.bits + b.bits, shared);
    case Operator::subtract:
      return partly(a.bits - b.bits, shared);
    case Operator::multiply:
      return partly(a.bits * b.bits, std::min(a.known + low_zeros(b), b.known + low_zeros(a)));
    case Operator::shift_left:
      return has_count ? partly(a.bits << b.bits, a.known + b.bits) : partly(0, low_zeros(a));
    case Operator::shift_right:
      return has_count ? shift_right(a, b.bits, type) : Scalar{};
    case Operator::bit_and:
      return partly(a.bits & b.bits, known_up_to_first_gap((mask_of(a.known) & ~a.bits) |
                                                           (mask_of(b.known) & ~b.bits)));
    case Operator::bit_or:
      return partly(a.bits | b.bits, known_up_to_first_gap(a.bits | b.bits));
    case Operator::bit_xor:
      return partly(a.bits ^ b.bits, shared);
    default:
      return divide(op, a, b, type);
  }
}

}  // namespace

std::optional<bool> Scalar::truth() const {
  if (kind == Scalar::Kind::text || (kind == Scalar::Kind::pointer && !may_be_null)) return true;
  if (kind != Scalar::Kind::number || (bits == 0 && known != 64)) return std::nullopt;
  return bits != 0;
}

std::optional<bool> Scalar::is_multiple_of(std::uint64_t power_of_two) const {
  if (kind != Scalar::Kind::number) return std::nullopt;
  if ((bits & (power_of_two - 1)) != 0) return false;
  return mask_of(known) >= power_of_two - 1 ? std::optional(true) : std::nullopt;
}

bool Scalar::may_equal(const Scalar& other, unsigned low) const {
  if (kind != Scalar::Kind::number || other.kind != Scalar::Kind::number) return true;
  return ((bits ^ other.bits) & mask_of(std::min<unsigned>({known, other.known, low}))) == 0;
}

Scalar merge(const Scalar& a, const Scalar& b) {
  if (a == b || b.kind == Scalar::Kind::unset) return a;
  if (a.kind == Scalar::Kind::unset) return b;
  if (a.kind == Scalar::Kind::number && b.kind == Scalar::Kind::number) {
    const unsigned agreed = std::countr_zero(a.bits ^ b.bits);
    Scalar both = partly(a.bits, std::min<unsigned>({a.known, b.known, agreed}));
    both.space = a.space == b.space ? a.space : 0;
    return both;
  }
  if (a.kind == Scalar::Kind::pointer && b.kind == Scalar::Kind::pointer)
    return merge_pointers(a, b);
  if (a.number() != 0 && b.number() != 0) return {};
  Scalar other = a.number() == 0 ? b : a;
  if (other.kind == Scalar::Kind::text) return {};
  other.may_be_null = other.kind == Scalar::Kind::pointer;
  return other;
}

Scalar convert(const Scalar& value, IntegerType type) {
  if (value.kind == Scalar::Kind::unset ||
      (value.kind == Scalar::Kind::argument && type.bits == 64))
    return value;
  if (value.kind != Scalar::Kind::number) return {};
  if (value.known < type.bits || (value.space != 0 && type.bits == 64)) return value;
  const unsigned unused = 64 - type.bits;
  const std::uint64_t raised = value.bits << unused;
  return type.is_signed ? Scalar::constant(static_cast<std::int64_t>(raised) >> unused)
                        : partly(raised >> unused, 64);
}

Scalar compute(Operator op, const Scalar& a, const Scalar& b, IntegerType type) {
  if (a.kind == Scalar::Kind::pointer && b.kind == Scalar::Kind::pointer) {
    if (a.count != 1 || b.count != 1 || a.may_be_null || b.may_be_null) return {};
    return compute(op, partly(a.bits, 64), partly(b.bits, 64));
  }
  if (op == Operator::equal || op == Operator::not_equal)
    return from_truth(are_equal(a, b), op == Operator::not_equal);
  if (op == Operator::less || op == Operator::greater_equal)
    return from_truth(is_less(a, b, type), op == Operator::greater_equal);
  if (op == Operator::greater || op == Operator::less_equal)
    return from_truth(is_less(b, a, type), op == Operator::less_equal);

  if (a.kind == Scalar::Kind::argument && b.kind != Scalar::Kind::argument &&
      op <= Operator::subtract)
    return a;
  const auto as_number = [](const Scalar& v) {
    return v.kind == Scalar::Kind::number ? v : Scalar{};
  };
  return convert(compute_numbers(op, as_number(a), as_number(b), type), type);
}

Scalar advance(const Scalar& pointer, const Scalar& index, std::uint32_t stride,
               std::uint32_t bytes) {
  if (pointer.kind == Scalar::Kind::argument || index.number() == 0) return pointer;
  if (pointer.space != 0) {
    const Scalar size = bytes != 0 ? Scalar::constant(bytes) : Scalar{};
    Scalar moved = compute(Operator::add, pointer, compute(Operator::multiply, index, size));
    moved.space = pointer.space;
    return moved;
  }
  if (pointer.kind != Scalar::Kind::pointer) return {};
  if (!index.number()) return spread(pointer, stride);
  Scalar moved = pointer;
  moved.bits += index.bits * stride;
  const auto is_inside = [&](std::uint64_t cell) {
    return cell >= moved.begin && cell <= moved.end;
  };
  for (; moved.count > 0 && !is_inside(moved.bits); --moved.count) moved.bits += moved.step;
  while (moved.count > 0 && !is_inside(last_of(moved))) --moved.count;
  return moved.count > 0 ? moved : Scalar{};
}

}  // namespace stoker::check
