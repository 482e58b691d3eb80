#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <host/ascend/model/calls.h>

// Arithmetic on single elements, which need not be aligned. Types are among those that the chips'
// table allows for the operation.

namespace stoker::ascend {

std::uint64_t bits_of(Type type, const std::byte* element);
void set_bits(Type type, std::byte* element, std::uint64_t bits);

// Exact for all but the largest 64-bit integers.
double value_of(Type type, const std::byte* element);

// An integer type saturates, and takes NaN as 0.
void set_value(Type type, std::byte* element, double value, Rounding mode = Rounding::rint);

// result = function(a, b, old), rounded once. `old` has the result's type. An operand that the
// function does not use may be null, and any may be `result`. Integers wrap.
void compute(Function function, Type result_type, std::byte* result, Type type, const std::byte* a,
             const std::byte* b, const std::byte* old = nullptr);

// result = start + count. Integers wrap.
void count_from(Type type, std::byte* result, const std::byte* start, std::int64_t count);

// Combines neighbours, then neighbouring results, until the first of `parts` has the whole. Each
// holds one element's bits.
void reduce_pairwise(Function function, Type type, std::span<std::uint64_t> parts);

// `comparison` is from Function::less to Function::not_equal.
bool holds(Function comparison, Type type, const std::byte* a, const std::byte* b);

// From float to float, this rounds to a whole number.
void convert(Type to, std::byte* result, Type from, const std::byte* element, Rounding mode);

// A cast between registers. With saturation a NaN becomes 0. Without, an integer keeps its low
// bits.
void cast(Type to, std::byte* result, Type from, const std::byte* element, Rounding mode,
          bool saturates);

// A byte holds two 4-bit values, the first in its low bits. They saturate, and take NaN as 0.
double packed_value(Type type, std::byte pair, std::size_t which);
void set_packed(Type type, std::byte& pair, std::size_t which, double value, Rounding mode);

// Whether a mask register has the element that starts at this byte on. A null mask has all on.
inline bool is_on(const void* mask, std::size_t at) {
  return mask == nullptr || (static_cast<const unsigned char*>(mask)[at] & 1) != 0;
}

}  // namespace stoker::ascend
