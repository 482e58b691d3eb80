#pragma once

// Between the C interface's data and the C++ one's. What is wrong throws InputError.

#include <fmt/core.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include <stoker/runtime.hpp>

#include "runtime/api/c/boundary.hpp"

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

// They point into `values`.
std::vector<stoker_pair> pairs_into(const TextValues& values);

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
    for (const From& item : array_of(items, count, what)) std::construct_at(next++, convert(item));
  }

  List<To> list() const { return std::span<const To>(items_, count_); }

 private:
  std::size_t count_;
  union {  // Leaves the unused ones unmade.
    To items_[kCapacity];
  };
};

using ValueList = StackList<stoker_named_value, NamedValue, named_value_of>;
using ArgumentList = StackList<stoker_value, Argument, argument_of>;

}  // namespace stoker::capi
