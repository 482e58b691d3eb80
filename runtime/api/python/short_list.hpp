#pragma once

#include <cstddef>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

#include <stoker/error.hpp>

namespace stoker::python {

// A list on the stack whose unused places cost nothing.
template <typename T>
class ShortList {
 public:
  static constexpr std::size_t kCapacity = 128;

  ShortList() {}  // NOLINT(modernize-use-equals-default): that would be deleted.

  template <typename... Args>
  T& add(Args&&... args) {
    if (size_ == kCapacity) throw InputError("a call takes at most 128 arguments");
    return *new (&items_[size_++]) T{std::forward<Args>(args)...};
  }
  std::span<const T> items() const { return {items_, size_}; }
  T& operator[](std::size_t index) { return items_[index]; }

 private:
  static_assert(std::is_trivially_destructible_v<T>);

  std::size_t size_ = 0;
  union {
    T items_[kCapacity];
  };
};

}  // namespace stoker::python
