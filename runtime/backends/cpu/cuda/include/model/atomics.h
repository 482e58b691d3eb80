#pragma once

// Atomic operations. As on a device, they order no other access.

#include "synchronization.h"

namespace stoker_host {

// Replaces the value with `change(value)`, and returns the one before. An operation that changes
// nothing may be a loop that waits for another thread.
template <typename T, typename Change>
T update(T* address, Change change) {
  if (address == nullptr || reinterpret_cast<size_t>(address) % sizeof(T) != 0) {
    fail("an atomic operation on a null or misaligned address", nullptr, 0);
  }
  T before;
  __atomic_load(address, &before, __ATOMIC_RELAXED);
  for (;;) {
    T after = change(before);
    // An unchanged value is written too, so that the write's bounds are checked.
    if (__atomic_compare_exchange(address, &before, &after, true, __ATOMIC_RELAXED,
                                  __ATOMIC_RELAXED)) {
      if (bits_of(after) == bits_of(before)) maybe_spinning();
      return before;
    }
  }
}

template <typename T>
T wrapping_add(T a, T b) {
  if constexpr (kIsInteger<T>) {
    __builtin_add_overflow(a, b, &a);
    return a;
  } else {
    return a + b;
  }
}

inline float2 wrapping_add(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }

}  // namespace stoker_host

#define STOKER_HOST_ATOMIC_SCOPE(name, result)                               \
  template <typename T>                                                      \
  T name(T* address, stoker_host::Exactly<T> value) {                        \
    return stoker_host::update(address, [=](T old) -> T { return result; }); \
  }
#define STOKER_HOST_ATOMIC(name, result)         \
  STOKER_HOST_ATOMIC_SCOPE(name, result)         \
  STOKER_HOST_ATOMIC_SCOPE(name##_block, result) \
  STOKER_HOST_ATOMIC_SCOPE(name##_system, result)

STOKER_HOST_ATOMIC(atomicAdd, stoker_host::wrapping_add(old, value))
STOKER_HOST_ATOMIC(atomicSub, old - static_cast<unsigned long long>(value))
STOKER_HOST_ATOMIC(atomicExch, (static_cast<void>(old), value))
STOKER_HOST_ATOMIC(atomicMin, value < old ? value : old)
STOKER_HOST_ATOMIC(atomicMax, value > old ? value : old)
STOKER_HOST_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
STOKER_HOST_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
STOKER_HOST_ATOMIC(atomicAnd, old& value)
STOKER_HOST_ATOMIC(atomicOr, old | value)
STOKER_HOST_ATOMIC(atomicXor, old ^ value)

#define STOKER_HOST_ATOMIC_CAS(name)                                                           \
  template <typename T>                                                                        \
  T name(T* address, stoker_host::Exactly<T> expected, stoker_host::Exactly<T> value) {        \
    return stoker_host::update(address, [=](T old) { return old == expected ? value : old; }); \
  }
STOKER_HOST_ATOMIC_CAS(atomicCAS)
STOKER_HOST_ATOMIC_CAS(atomicCAS_block)
STOKER_HOST_ATOMIC_CAS(atomicCAS_system)

// On a device too, only each element is atomic.
inline float4 atomicAdd(float4* address, float4 value) {
  return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y),
          atomicAdd(&address->z, value.z), atomicAdd(&address->w, value.w)};
}
