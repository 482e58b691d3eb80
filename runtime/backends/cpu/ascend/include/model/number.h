#pragma once

// The chips' types and rounding modes, in the terms of <host/float_codes.h>.

#include <host/float_codes.h>
#include <stoker/ascend_chips.hpp>

namespace stoker::ascend {

// `type` is f16, bf16, e4m3, e5m2 or f32.
constexpr stoker_host::Format format_of(Type type) {
  if (type == Type::f16) return stoker_host::kF16;
  if (type == Type::bf16) return stoker_host::kBF16;
  if (type == Type::e4m3) return stoker_host::kE4M3;
  if (type == Type::e5m2) return stoker_host::kE5M2;
  return stoker_host::kF32;
}

constexpr stoker_host::Round round_of(Rounding mode) {
  using enum stoker_host::Round;
  constexpr stoker_host::Round kModes[] = {nearest_even, nearest_even, down, up,
                                           nearest_away, to_zero,      odd};
  return kModes[static_cast<int>(mode)];
}

}  // namespace stoker::ascend
