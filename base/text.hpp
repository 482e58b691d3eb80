#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// Keeps empty pieces. The result borrows from `text`.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

constexpr bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_identifier_char(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}
bool is_identifier(std::string_view text);

// Keeps the first of each, in order.
void remove_repeats(std::vector<std::string>& texts);

// The whole of `text` as a decimal number.
std::optional<std::int64_t> parse_integer(std::string_view text);

// " (did you mean 'cols'?)" if one of `known` is near `wrong`, else an empty string.
std::string did_you_mean(std::string_view wrong, const std::vector<std::string>& known);

// "unknown param 'col' (did you mean 'cols'?); expected one of: dtype, cols"
std::string unknown_name(std::string_view what, std::string_view wrong,
                         const std::vector<std::string>& known);

// Makes untrusted text safe for one line of a log: short, and only printable ASCII.
std::string printable(std::string_view text);

// The text of an errno value.
std::string error_text(int error_number);

}  // namespace stoker
