#pragma once

#include <cstdint>
#include <optional>

#include <stoker/dtype.hpp>

namespace stoker::templates {

constexpr bool is_floating(DType dtype) { return dtype <= DType::f4e2m1; }

// A number's bits in `dtype`, in the low bits of the result, or nullopt if it does not fit.
// Floating dtypes round to nearest, ties to even; f8e8m0 takes only powers of two. A finite number
// never becomes an infinity, and a fraction never an integer.
std::optional<std::uint64_t> encode_integer(std::int64_t number, DType dtype);
std::optional<std::uint64_t> encode_real(double number, DType dtype);

}  // namespace stoker::templates
