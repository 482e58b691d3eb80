#pragma once

// Converts between the types of the C and the C++ interface. Bad input throws InputError.

#include <fmt/core.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "runtime/api/c/boundary.hpp"
#include "runtime/api/records.hpp"

namespace stoker::capi {

Name template_name_of(const char* name);
Value value_of(const stoker_value& value);
NamedValue named_value_of(const stoker_named_value& named);
Argument argument_of(const stoker_value& value);
std::optional<OnMiss> policy_of(std::int64_t on_miss);
Source source_of(const stoker_source* source);
std::vector<std::string> texts_of(const char* const* texts, std::size_t count,
                                  std::string_view what);
TextValues pairs_of(const stoker_pair* pairs, std::size_t count, std::string_view what);

// The result points into `values`.
std::vector<stoker_pair> pairs_into(const TextValues& values);

// Copies each field of `record` into the member of `result` that has its name: a number as it is,
// a string as a pointer into `record`, and a list as its length. The caller fills in the others.
template <typename CStruct, Listed Record>
CStruct to_c(const Record& record, CStruct result = {}) {
  result.size = sizeof result;
  for_each_field<Record>([&]<typename Get>(const char*, Get get) {
    if constexpr (std::is_invocable_v<Get, CStruct&>) {
      using To = std::remove_reference_t<decltype(get(result))>;
      using From = std::remove_cvref_t<decltype(get(record))>;
      if constexpr (std::is_arithmetic_v<From>) {
        get(result) = get(record);
      } else if constexpr (std::is_same_v<From, std::string>) {
        get(result) = get(record).c_str();
      } else if constexpr (std::is_integral_v<To>) {
        get(result) = get(record).size();
      }
    }
  });
  return result;
}

// Fills as much of the caller's struct as its `size` says, with zeros beyond what this version has.
template <typename CStruct, Listed Record>
void write_record(CStruct* theirs, std::string_view what, const Record& record, CStruct rest = {}) {
  const CStruct ours = to_c(record, rest);
  copy_to_caller(&need(theirs, what), &ours, sizeof ours, what);
}

template <typename Item>
const Item& item_at(const std::vector<Item>& items, std::size_t index, std::string_view what) {
  if (index < items.size()) return items[index];
  throw InputError(fmt::format("index {} is beyond the {} {}", index, items.size(), what));
}

// A converted array on the stack, so that a warm call allocates nothing.
template <typename From, typename To, To (*convert)(const From&)>
class StackList {
 public:
  static constexpr std::size_t kCapacity = 64;  // No template has more.
  static_assert(std::is_trivially_destructible_v<To>);

  StackList(const From* items, std::size_t count, std::string_view what) : count_(count) {
    if (count > kCapacity) {
      throw InputError(fmt::format("a call takes at most {} {}, not {}", kCapacity, what, count));
    }
    To* next = items_;
    // Each is built in its place, since copying what was only just written stalls the processor.
    for (const From& item : array_of(items, count, what)) ::new (next++) To(convert(item));
  }

  List<To> list() const { return std::span<const To>(items_, count_); }

 private:
  std::size_t count_;
  union {  // Keeps the compiler from constructing the unused items.
    To items_[kCapacity];
  };
};

using ValueList = StackList<stoker_named_value, NamedValue, named_value_of>;
using ArgumentList = StackList<stoker_value, Argument, argument_of>;

}  // namespace stoker::capi
