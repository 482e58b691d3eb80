#pragma once

// Conversions of tensors in UB to and from E4M3, E5M2, E2M1 and e8m0, with vector instructions on
// both chips. They round to nearest, ties to even, and saturate. A NaN stays one, except in E2M1,
// where it becomes 6 of either sign.
//
// Codes are bytes, because the 910B has no type for them. It goes through half, whose fields hold
// those of every format here, and which fills twice the lanes that float does.
//
// Every tensor has room for `count` rounded up to 32, and none overlaps another. For E2M1, `count`
// is even. Each function ends with a barrier.

#include <kernel_operator.h>

#include <stoker/ascend/rows.hpp>
#include <stoker/minifloat.hpp>

namespace stoker {
namespace narrow_detail {

using AscendC::LocalTensor;
using AscendC::RoundMode;

#if __NPU_ARCH__ != 2201
template <typename Format>
using Fp8 =
    typename AscendC::Conditional<Format::kFractionBits == 3, fp8_e4m3fn_t, fp8_e5m2_t>::type;
#endif

template <typename To, typename From>
__aicore__ inline LocalTensor<To> as(const LocalTensor<From>& tensor) {
  return tensor.template ReinterpretCast<To>();
}

template <typename To, typename From>
__aicore__ inline void cast(const LocalTensor<To>& to, const LocalTensor<From>& from,
                            RoundMode mode, uint32_t count) {
  AscendC::Cast(to, from, mode, count);
  vector_barrier();
}

template <typename T>
__aicore__ inline void left_then_right(const LocalTensor<T>& to, const LocalTensor<T>& from,
                                       int left, int right, uint32_t count) {
  AscendC::ShiftLeft(to, from, static_cast<T>(left), count);
  vector_barrier();
  AscendC::ShiftRight(to, to, static_cast<T>(right), count);
  vector_barrier();
}

template <typename T>
__aicore__ inline void right_then_left(const LocalTensor<T>& to, const LocalTensor<T>& from,
                                       int right, int left, uint32_t count) {
  AscendC::ShiftRight(to, from, static_cast<T>(right), count);
  vector_barrier();
  AscendC::ShiftLeft(to, to, static_cast<T>(left), count);
  vector_barrier();
}

template <typename T>
__aicore__ inline void add_to(const LocalTensor<T>& sum, const LocalTensor<T>& term,
                              uint32_t count) {
  AscendC::Add(sum, sum, term, count);
  vector_barrier();
}

// Integers up to 255 reach bytes only by way of half.
__aicore__ inline void to_bytes(const LocalTensor<uint8_t>& bytes, const LocalTensor<int16_t>& from,
                                const LocalTensor<half>& spare, uint32_t count) {
  cast(spare, from, RoundMode::CAST_RINT, count);
  cast(bytes, spare, RoundMode::CAST_RINT, count);
}

template <typename Integer>
__aicore__ inline void from_bytes(const LocalTensor<Integer>& to, const LocalTensor<uint8_t>& bytes,
                                  const LocalTensor<half>& spare, uint32_t count) {
  cast(spare, bytes, RoundMode::CAST_NONE, count);
  cast(to, spare, RoundMode::CAST_RINT, count);
}

template <typename Format>
__aicore__ inline void encode_by_half(const LocalTensor<uint8_t>& codes,
                                      const LocalTensor<float>& values,
                                      const LocalTensor<half>& spare, uint32_t count) {
  constexpr int kShift = Format::kHalfShift;
  AscendC::Muls(values, values, 1.0F / Format::kHalfFactor, count);
  vector_barrier();
  // Rounding to odd leaves the second rounding all that it needs to know.
  cast(spare, values, RoundMode::CAST_ODD, count);

  const LocalTensor<int16_t> code = as<int16_t>(spare);
  const LocalTensor<int16_t> sign = as<int16_t>(values);
  const LocalTensor<int16_t> odd = sign[align_up(count, kUbBlock)];
  right_then_left(as<uint16_t>(sign), as<uint16_t>(code), 15, Format::kBits - 1, count);
  AscendC::Abs(spare, spare, count);
  vector_barrier();
  if constexpr (Format::kHasNan) {
    AscendC::Mins(spare, spare, static_cast<half>(Format::kLargest / Format::kHalfFactor), count);
    vector_barrier();
  }
  // This takes a NaN to the last code.
  AscendC::Mins(code, code, static_cast<int16_t>(((1 << (Format::kBits - 1)) - 1) << kShift),
                count);
  vector_barrier();
  left_then_right(as<uint16_t>(odd), as<uint16_t>(code), 15 - kShift, 15, count);
  add_to(code, odd, count);
  AscendC::Adds(code, code, static_cast<int16_t>((1 << (kShift - 1)) - 1), count);
  vector_barrier();
  AscendC::ShiftRight(as<uint16_t>(code), as<uint16_t>(code), static_cast<uint16_t>(kShift), count);
  vector_barrier();
  add_to(code, sign, count);

  if constexpr (Format::kBits == 8) {
    to_bytes(codes, code, as<half>(values), count);
  } else {
    const uint32_t pairs = count / 2;
    AscendC::ShiftRight(as<uint32_t>(values), as<uint32_t>(code), uint32_t{12}, pairs);
    vector_barrier();
    add_to(as<int32_t>(code), as<int32_t>(values), pairs);
    left_then_right(as<uint32_t>(code), as<uint32_t>(code), 24, 24, pairs);
    cast(as<int16_t>(values), as<int32_t>(code), RoundMode::CAST_NONE, pairs);
    to_bytes(codes, as<int16_t>(values), spare, pairs);
  }
}

}  // namespace narrow_detail

// `values` is overwritten.
template <typename Format>
__aicore__ inline void encode(const AscendC::LocalTensor<uint8_t>& codes,
                              const AscendC::LocalTensor<float>& values,
                              const AscendC::LocalTensor<half>& spare, uint32_t count) {
  using namespace narrow_detail;
#if __NPU_ARCH__ != 2201
  if constexpr (Format::kBits == 8) {
    // Whether the cast saturates depends on a mode of the core.
    AscendC::Mins(values, values, Format::kLargest, count);
    vector_barrier();
    AscendC::Maxs(values, values, -Format::kLargest, count);
    vector_barrier();
    return cast(as<Fp8<Format>>(codes), values, RoundMode::CAST_RINT, count);
  }
#endif
  encode_by_half<Format>(codes, values, spare, count);
}

// A half holds every value exactly.
template <typename Format>
__aicore__ inline void decode(const AscendC::LocalTensor<half>& values,
                              const AscendC::LocalTensor<uint8_t>& codes,
                              const AscendC::LocalTensor<half>& spare, uint32_t count) {
  using namespace narrow_detail;
  if constexpr (Format::kBits == 8) {
    from_bytes(as<int16_t>(values), codes, spare, count);
  } else {
    const uint32_t pairs = count / 2;
    from_bytes(as<int32_t>(values), codes, spare, pairs);
    AscendC::ShiftLeft(as<uint32_t>(spare), as<uint32_t>(values), uint32_t{12}, pairs);
    vector_barrier();
    add_to(as<int32_t>(values), as<int32_t>(spare), pairs);
  }

  // Each code is now in the low bits of its own lane.
  const LocalTensor<uint16_t> bits = as<uint16_t>(values);
  const LocalTensor<uint16_t> part = as<uint16_t>(spare);
  constexpr int kAbove = 17 - Format::kBits;
  right_then_left(part, bits, Format::kBits - 1, 15, count);
  left_then_right(bits, bits, kAbove, kAbove - Format::kHalfShift, count);
  AscendC::Or(bits, bits, part, count);
  vector_barrier();
  if constexpr (Format::kFractionBits == 3) {
    // Only the NaN of E4M3 carries into the bit that completes the exponent.
    AscendC::Adds(as<int16_t>(part), as<int16_t>(bits), int16_t{0x80}, count);
    vector_barrier();
    right_then_left(part, part, 14, 14, count);
    AscendC::Or(bits, bits, part, count);
    vector_barrier();
  }
  AscendC::Muls(values, values, static_cast<half>(Format::kHalfFactor), count);
  vector_barrier();
}

template <typename Format>
__aicore__ inline void decode(const AscendC::LocalTensor<float>& values,
                              const AscendC::LocalTensor<uint8_t>& codes,
                              const AscendC::LocalTensor<half>& spare, uint32_t count) {
  using namespace narrow_detail;
#if __NPU_ARCH__ != 2201
  if constexpr (Format::kBits == 8) {
    return cast(values, as<Fp8<Format>>(codes), RoundMode::CAST_NONE, count);
  }
#endif
  decode<Format>(spare, codes, as<half>(values), count);
  cast(values, spare, RoundMode::CAST_NONE, count);
}

// Raises each value, which is not below 2^-126, to a power of two. Past 2^127, and for a NaN, that
// is infinity.
__aicore__ inline void round_up_to_power_of_two(const AscendC::LocalTensor<float>& values,
                                                uint32_t count) {
  using namespace narrow_detail;
  const LocalTensor<int32_t> bits = as<int32_t>(values);
  AscendC::Abs(values, values, count);  // A NaN may have a sign.
  vector_barrier();
  AscendC::Mins(bits, bits, int32_t{0x7f800000}, count);
  vector_barrier();
  AscendC::Adds(bits, bits, int32_t{0x7fffff}, count);
  vector_barrier();
  right_then_left(as<uint32_t>(bits), as<uint32_t>(bits), 23, 23, count);
}

// `powers` come from round_up_to_power_of_two, and are overwritten. Infinity gives e8m0's NaN.
__aicore__ inline void encode_e8m0(const AscendC::LocalTensor<uint8_t>& codes,
                                   const AscendC::LocalTensor<float>& powers,
                                   const AscendC::LocalTensor<half>& spare, uint32_t count) {
  using namespace narrow_detail;
  AscendC::ShiftRight(as<uint32_t>(powers), as<uint32_t>(powers), uint32_t{23}, count);
  vector_barrier();
  cast(as<int16_t>(spare), as<int32_t>(powers), RoundMode::CAST_NONE, count);
  to_bytes(codes, as<int16_t>(spare), as<half>(powers), count);
}

__aicore__ inline void decode_e8m0(const AscendC::LocalTensor<float>& values,
                                   const AscendC::LocalTensor<uint8_t>& codes,
                                   const AscendC::LocalTensor<half>& spare, uint32_t count) {
  using namespace narrow_detail;
  from_bytes(as<int32_t>(values), codes, spare, count);
  AscendC::ShiftLeft(as<uint32_t>(values), as<uint32_t>(values), uint32_t{23}, count);
  vector_barrier();
  AscendC::Maxs(as<int32_t>(values), as<int32_t>(values), int32_t{0x400000}, count);  // 2^-127
  vector_barrier();
  AscendC::Axpy(values, values, 0.0F, count);  // Code 255 has given infinity, and now gives NaN.
  vector_barrier();
}

}  // namespace stoker
