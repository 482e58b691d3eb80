#pragma once

#include <cstddef>

#include <host/ascend/model/calls.h>

// Arithmetic on single elements, which need not be aligned. Types are among those that the chips'
// table allows for the operation.

namespace stoker::ascend {

// Exact for all but the largest 64-bit integers.
double value_of(Type type, const std::byte* element);

// An integer type saturates, and takes NaN as 0.
void set_value(Type type, std::byte* element, double value, Rounding mode = Rounding::rint);

// result = function(a, b, old), rounded once. `old` has the result's type. An operand that the
// function does not use may be null, and any may be `result`. Integers wrap.
void compute(Function function, Type result_type, std::byte* result, Type type, const std::byte* a,
             const std::byte* b, const std::byte* old = nullptr);

// `comparison` is Function::less or one after it.
bool holds(Function comparison, Type type, const std::byte* a, const std::byte* b);

// From float to float, this rounds to a whole number.
void convert(Type to, std::byte* result, Type from, const std::byte* element, Rounding mode);

}  // namespace stoker::ascend
