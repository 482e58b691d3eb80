#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/dtype.hpp>
#include <stoker/value.hpp>

namespace stoker::cli {

// "1 kernel", "3 kernels"
std::string count_text(std::uint64_t count, std::string_view noun);
// "512 B", "1.5 MiB"
std::string bytes_text(std::uint64_t bytes);
// "0.3 s", "42 s", "3 min 05 s", "1 h 12 min"
std::string duration_text(double seconds);
// Seconds since 1970, in local time.
std::string time_text(std::int64_t time);
// "bf16[8, 1536]"
std::string tensor_text(DType dtype, std::span<const std::int64_t> shape);
// "dtype=bf16 cols=1536"
std::string pairs_text(const TextValues& values);

// Names and logs come from files and bundles, and must not drive a terminal. So control characters
// other than tabs and line breaks become '?'.
std::string without_controls(std::string text);
// The same, with a space for each tab and line break.
std::string one_line(std::string text);

using Rows = std::vector<std::vector<std::string>>;

// A line for each row, whatever its cells hold, with the columns aligned.
std::string table_text(const Rows& rows, std::string_view indent = {});

}  // namespace stoker::cli
