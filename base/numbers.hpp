#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// Values as people type them, with any space around them. None of these allocates or depends on
// the locale.

namespace stoker {

// "128", "+128", "0x80", and a whole "128.0" or "1e3" below 2^53.
std::optional<std::int64_t> read_integer(std::string_view text);
std::optional<std::uint64_t> read_unsigned(std::string_view text);
// Also "inf" and "nan".
std::optional<double> read_real(std::string_view text);
// true, yes, on or 1, and their opposites, in any letter case.
std::optional<bool> read_boolean(std::string_view text);

// Nothing for a fraction, and from 2^53 on, where a double may have lost digits.
std::optional<std::int64_t> whole_number(double number);

}  // namespace stoker
