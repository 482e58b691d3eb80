#pragma once

// Barriers, fences, and the operations of a warp.

#include "language.h"

namespace stoker_host {

STOKER_HOST_INLINE unsigned count_at_barrier(const Site& site, bool vote) {
  Block* const running = block;
  running->barrier(running, &site, vote);
  return running->votes;
}

STOKER_HOST_INLINE unsigned own_lane() { return block->thread % kWarpSize; }

STOKER_HOST_UNCHECKED inline void pause() { block->pause(block); }

// Atomics, fences and loop conditions call it, so that a spinning thread lets the others run.
inline void maybe_spinning() {
  static thread_local unsigned calls;
  if (++calls % 64 == 0) pause();
}

// A lane's operand, and then its result.
struct Exchange : Lane {
  unsigned long long value;
  unsigned long long result;
  unsigned source;
};

STOKER_HOST_INLINE Exchange& exchange_of(Lane* const* lanes, unsigned remaining) {
  return *static_cast<Exchange*>(lanes[__builtin_ctz(remaining)]);
}

STOKER_HOST_INLINE unsigned long long exchange(const Site& site, unsigned mask,
                                               Lane::Combine combine, unsigned long long value,
                                               unsigned source = 0) {
  Exchange own{{site, mask, combine}, value, 0, source};
  block->meet(block, &own);
  return own.result;
}

inline void combine_nothing(Lane* const*, unsigned) {}

// What a device reads from a lane that takes no part is undefined. Here it is a NaN, or -1.
STOKER_HOST_UNCHECKED inline void combine_shuffle(Lane* const* lanes, unsigned mask) {
  for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
    Exchange& lane = exchange_of(lanes, rest);
    lane.result =
        mask >> lane.source & 1 ? static_cast<Exchange*>(lanes[lane.source])->value : ~0ULL;
  }
}

// The lanes that hold the same value, and above them those that take part.
STOKER_HOST_UNCHECKED inline void combine_match(Lane* const* lanes, unsigned mask) {
  for (unsigned rest = mask; rest != 0; rest &= rest - 1) {
    Exchange& lane = exchange_of(lanes, rest);
    lane.result = static_cast<unsigned long long>(mask) << kWarpSize;
    for (unsigned others = mask; others != 0; others &= others - 1) {
      if (exchange_of(lanes, others).value == lane.value) lane.result |= others & -others;
    }
  }
}

enum class Fold { add, min, max, bit_and, bit_or, bit_xor };

template <Fold kFold, typename T>
STOKER_HOST_UNCHECKED void combine_fold(Lane* const* lanes, unsigned mask) {
  T total = static_cast<T>(exchange_of(lanes, mask).value);
  for (unsigned rest = mask & (mask - 1); rest != 0; rest &= rest - 1) {
    const T value = static_cast<T>(exchange_of(lanes, rest).value);
    if constexpr (kFold == Fold::add) __builtin_add_overflow(total, value, &total);
    if constexpr (kFold == Fold::min) total = value < total ? value : total;
    if constexpr (kFold == Fold::max) total = value > total ? value : total;
    if constexpr (kFold == Fold::bit_and) total &= value;
    if constexpr (kFold == Fold::bit_or) total |= value;
    if constexpr (kFold == Fold::bit_xor) total ^= value;
  }
  for (unsigned rest = mask; rest != 0; rest &= rest - 1) exchange_of(lanes, rest).result = total;
}

template <Fold kFold, typename T>
STOKER_HOST_INLINE T fold(const Site& site, unsigned mask, T value) {
  static_assert(kIsOneOf<T, int, unsigned>, "a warp reduces 32-bit integers only");
  return static_cast<T>(exchange(site, mask, combine_fold<kFold, T>, value));
}

STOKER_HOST_UNCHECKED inline void combine_butterfly(Lane* const* lanes, unsigned mask) {
  if (mask != ~0U) fail({"a warp's sum needs all 32 lanes", nullptr, 0});
  float sums[kWarpSize];
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    sums[lane] = __builtin_bit_cast(float, unsigned(static_cast<Exchange*>(lanes[lane])->value));
  }
  for (unsigned distance = kWarpSize / 2; distance > 0; distance /= 2) {
    for (unsigned lane = 0; lane < distance; ++lane) sums[lane] += sums[lane + distance];
  }
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    static_cast<Exchange*>(lanes[lane])->result = __builtin_bit_cast(unsigned, sums[0]);
  }
}

// What adding __shfl_xor_sync at the distances 16, 8, 4, 2 and 1 gives, to the bit, with one switch
// of fibers in place of five.
STOKER_HOST_INLINE float butterfly_sum(float value, STOKER_HOST_SITE("a warp's sum")) {
  const unsigned sum = exchange(site, ~0U, combine_butterfly, __builtin_bit_cast(unsigned, value));
  return __builtin_bit_cast(float, sum);
}

// A type narrower than int is promoted, as the device's overloads do it.
template <typename T>
constexpr bool kIsPromoted = kIsInteger<T> || __is_enum(T) || __is_same(T, bool);
template <typename T, bool = kIsPromoted<T>>
struct Promote {
  using Type = T;
};
template <typename T>
struct Promote<T, true> {
  using Type = decltype(+T());
};
template <typename T>
using Promoted = typename Promote<T>::Type;

template <typename T>
unsigned long long bits_of(T value) {
  static_assert(sizeof(T) <= sizeof(unsigned long long), "a warp exchanges at most 8 bytes");
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof(T));
  return bits;
}

// A source outside the lane's group of `width` means the lane itself. With `earlier_groups`, those
// before its own are allowed.
template <typename T>
STOKER_HOST_INLINE T shuffle(const Site& site, unsigned mask, T value, unsigned lane,
                             unsigned source, unsigned width, bool earlier_groups = false) {
  if (width - 1 >= kWarpSize || (width & (width - 1)) != 0) {
    fail("a shuffle's width must be a power of two up to 32", site.file, site.line);
  }
  const bool inside = earlier_groups ? source <= (lane | (width - 1)) : (source ^ lane) < width;
  const auto bits = exchange(site, mask, combine_shuffle, bits_of(value), inside ? source : lane);
  __builtin_memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}

}  // namespace stoker_host

// The rewriter adds it to the condition of each loop that may be waiting for another thread.
constexpr bool stoker_loop_again() {
  if (!__builtin_is_constant_evaluated() && stoker_host::block != nullptr) {
    stoker_host::maybe_spinning();
  }
  return true;
}

STOKER_HOST_INLINE void __syncthreads(STOKER_HOST_SITE("__syncthreads()")) {
  stoker_host::count_at_barrier(site, false);
}
STOKER_HOST_INLINE int __syncthreads_count(int predicate,
                                           STOKER_HOST_SITE("__syncthreads_count()")) {
  return stoker_host::count_at_barrier(site, predicate != 0);
}
STOKER_HOST_INLINE int __syncthreads_and(int predicate, STOKER_HOST_SITE("__syncthreads_and()")) {
  return stoker_host::count_at_barrier(site, predicate == 0) == 0;
}
STOKER_HOST_INLINE int __syncthreads_or(int predicate, STOKER_HOST_SITE("__syncthreads_or()")) {
  return stoker_host::count_at_barrier(site, predicate != 0) != 0;
}

inline void __threadfence_block() {
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  stoker_host::maybe_spinning();
}
inline void __threadfence() {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  stoker_host::maybe_spinning();
}
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned /*nanoseconds*/) { stoker_host::pause(); }

STOKER_HOST_INLINE void __syncwarp(unsigned mask = ~0U, STOKER_HOST_SITE("__syncwarp()")) {
  stoker_host::exchange(site, mask, stoker_host::combine_nothing, 0);
}

STOKER_HOST_UNCHECKED inline unsigned __activemask(STOKER_HOST_SITE("__activemask()")) {
  stoker_host::Lane lane{site, 0, nullptr};
  stoker_host::block->converge(stoker_host::block, &lane);
  return lane.mask;
}

// A device reads five bits of a lane's number or distance.
#define STOKER_HOST_SHUFFLE(name, source, earlier_groups)                                         \
  template <typename T>                                                                           \
  STOKER_HOST_INLINE stoker_host::Promoted<T> name(unsigned mask, T value, unsigned operand,      \
                                                   int width = warpSize,                          \
                                                   STOKER_HOST_SITE(#name "()")) {                \
    const unsigned lane = stoker_host::own_lane();                                                \
    operand %= warpSize;                                                                          \
    return stoker_host::shuffle<stoker_host::Promoted<T>>(site, mask, value, lane, source, width, \
                                                          earlier_groups);                        \
  }
STOKER_HOST_SHUFFLE(__shfl_sync, (lane & -width) | (operand & (width - 1)), false)
STOKER_HOST_SHUFFLE(__shfl_up_sync, lane - operand, false)
STOKER_HOST_SHUFFLE(__shfl_down_sync, lane + operand, false)
STOKER_HOST_SHUFFLE(__shfl_xor_sync, lane ^ operand, true)

#define STOKER_HOST_REDUCE(name, kind)                                             \
  template <typename T>                                                            \
  STOKER_HOST_INLINE stoker_host::Promoted<T> name(unsigned mask, T value,         \
                                                   STOKER_HOST_SITE(#name "()")) { \
    return stoker_host::fold<stoker_host::Fold::kind>(site, mask, +value);         \
  }
STOKER_HOST_REDUCE(__reduce_add_sync, add)
STOKER_HOST_REDUCE(__reduce_min_sync, min)
STOKER_HOST_REDUCE(__reduce_max_sync, max)
STOKER_HOST_REDUCE(__reduce_and_sync, bit_and)
STOKER_HOST_REDUCE(__reduce_or_sync, bit_or)
STOKER_HOST_REDUCE(__reduce_xor_sync, bit_xor)

STOKER_HOST_INLINE unsigned __ballot_sync(unsigned mask, int predicate,
                                          STOKER_HOST_SITE("__ballot_sync()")) {
  return __reduce_or_sync(mask, predicate != 0 ? 1U << stoker_host::own_lane() : 0U, site);
}
STOKER_HOST_INLINE int __any_sync(unsigned mask, int predicate, STOKER_HOST_SITE("__any_sync()")) {
  return __ballot_sync(mask, predicate, site) != 0;
}
STOKER_HOST_INLINE int __all_sync(unsigned mask, int predicate, STOKER_HOST_SITE("__all_sync()")) {
  return __ballot_sync(mask, predicate == 0, site) == 0;
}

template <typename T>
unsigned __match_any_sync(unsigned mask, T value, STOKER_HOST_SITE("__match_any_sync()")) {
  using namespace stoker_host;
  return static_cast<unsigned>(exchange(site, mask, combine_match, bits_of(value)));
}
template <typename T>
unsigned __match_all_sync(unsigned mask, T value, int* same,
                          STOKER_HOST_SITE("__match_all_sync()")) {
  using namespace stoker_host;
  const auto matched = exchange(site, mask, combine_match, bits_of(value));
  *same = static_cast<unsigned>(matched) == matched >> kWarpSize;
  return *same ? static_cast<unsigned>(matched) : 0;
}
inline int __uni_sync(unsigned mask, int predicate, STOKER_HOST_SITE("__uni_sync()")) {
  int same = 0;
  __match_all_sync(mask, predicate != 0, &same, site);
  return same;
}
