#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <stoker/dtype.hpp>

namespace stoker {

// A pointer to text, as opposed to a literal.
template <typename T>
concept CString = std::same_as<T, const char*> || std::same_as<T, char*>;

// Borrowed text with its hash. A literal is hashed by the compiler, so a warm lookup that is
// written with literals reads no text.
class Name {
 public:
  template <std::size_t N>
  consteval Name(const char (&literal)[N]) : Name(std::string_view(literal)) {}
  constexpr Name(std::string_view text) : text_(text) {
    for (const char c : text) hash_ = (hash_ ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  }
  Name(const std::string& text) : Name(std::string_view(text)) {}
  template <CString Pointer>
  constexpr Name(const Pointer& text) : Name(std::string_view(text)) {}

  constexpr std::string_view text() const { return text_; }
  constexpr std::uint64_t hash() const { return hash_; }

 private:
  std::string_view text_;
  std::uint64_t hash_ = 0xcbf29ce484222325;  // FNV-1a
};

// A param, dim or scalar. Text is borrowed, and is read as the type that the template declares:
// "128", "true", "torch.bfloat16" or one of a choice's values. It never becomes code.
class Value {
 public:
  enum class Kind : std::uint8_t { integer, boolean, real, dtype, text };

  template <std::integral T>
  constexpr Value(T number)
      : kind_(std::same_as<T, bool> ? Kind::boolean : Kind::integer),
        bits_(static_cast<std::uint64_t>(number)) {}
  constexpr Value(double number) : kind_(Kind::real), bits_(std::bit_cast<std::uint64_t>(number)) {}
  constexpr Value(DType dtype) : kind_(Kind::dtype), bits_(static_cast<std::uint64_t>(dtype)) {}
  constexpr Value(Name text) : kind_(Kind::text), bits_(text.hash()), text_(text.text()) {}
  template <std::size_t N>
  consteval Value(const char (&literal)[N]) : Value(Name(std::string_view(literal))) {}
  constexpr Value(std::string_view text) : Value(Name(text)) {}
  Value(const std::string& text) : Value(Name(text)) {}
  template <CString Pointer>
  constexpr Value(const Pointer& text) : Value(Name(text)) {}

  constexpr Kind kind() const { return kind_; }
  // With kind(), this identifies the value.
  constexpr std::uint64_t bits() const { return bits_; }
  constexpr std::int64_t integer() const { return static_cast<std::int64_t>(bits_); }
  constexpr double real() const { return std::bit_cast<double>(bits_); }
  constexpr DType dtype() const { return static_cast<DType>(bits_); }
  constexpr std::string_view text() const { return text_; }

 private:
  Kind kind_;
  std::uint64_t bits_;
  std::string_view text_;
};

struct NamedValue {
  Name name;
  Value value;
};

// A borrowed sequence that a call can also write in braces. Use it as a parameter only.
template <typename T>
class List : public std::span<const T> {
 public:
  constexpr List() = default;
  constexpr List(std::initializer_list<T> items)
      : std::span<const T>(items.begin(), items.size()) {}
  template <std::ranges::contiguous_range Range>
    requires std::same_as<std::ranges::range_value_t<Range>, T>
  constexpr List(const Range& items) : std::span<const T>(items) {}
};

using Values = List<NamedValue>;

// Names with their values as text, owned and in order.
using TextValues = std::vector<std::pair<std::string, std::string>>;

// The result borrows from `values`.
inline std::vector<NamedValue> borrow(const TextValues& values) {
  std::vector<NamedValue> borrowed;
  borrowed.reserve(values.size());
  for (const auto& [name, text] : values) borrowed.push_back({name, text});
  return borrowed;
}

}  // namespace stoker
