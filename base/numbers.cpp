#include "base/numbers.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.hpp"

namespace stoker {
namespace {

std::string_view without_plus(std::string_view text) {
  text = trim(text);
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  return text;
}

template <typename T, typename... Base>
std::optional<T> read_all(std::string_view text, Base... base) {
  T number{};
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, base...);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

template <typename T>
std::optional<T> read_whole(std::string_view text) {
  text = without_plus(text);
  if (text.starts_with("0x") || text.starts_with("0X")) {
    return text.substr(2).starts_with('-') ? std::nullopt : read_all<T>(text.substr(2), 16);
  }
  if (const auto number = read_all<T>(text)) return number;
  const auto real = read_all<double>(text);
  const auto whole = real ? whole_number(*real) : std::nullopt;
  if (!whole || (std::is_unsigned_v<T> && *whole < 0)) return std::nullopt;
  return static_cast<T>(*whole);
}

}  // namespace

std::optional<std::int64_t> read_integer(std::string_view text) {
  return read_whole<std::int64_t>(text);
}

std::optional<std::uint64_t> read_unsigned(std::string_view text) {
  return read_whole<std::uint64_t>(text);
}

std::optional<double> read_real(std::string_view text) {
  return read_all<double>(without_plus(text));
}

std::optional<bool> read_boolean(std::string_view text) {
  const auto is = [word = trim(text)](std::string_view lower) {
    return std::ranges::equal(
        word, lower, [](char a, char b) { return a == b || (b >= 'a' && a == b - 'a' + 'A'); });
  };
  if (is("true") || is("1") || is("yes") || is("on")) return true;
  if (is("false") || is("0") || is("no") || is("off")) return false;
  return std::nullopt;
}

std::optional<std::int64_t> whole_number(double number) {
  if (!(std::abs(number) < 0x1p53) || number != std::trunc(number)) return std::nullopt;
  return static_cast<std::int64_t>(number);
}

}  // namespace stoker
