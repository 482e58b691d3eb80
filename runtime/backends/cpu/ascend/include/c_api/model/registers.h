#pragma once

// The registers and masks of __simd_vf__ functions, and the tags that choose an instruction's form.

#include "pointers.h"

namespace stoker::ascend {

template <typename T>
struct Register {
  // As in memory, what has not been written is a NaN.
  STOKER_ASC Register() { __builtin_memset(bytes, 0xff, sizeof(bytes)); }
  template <typename U>
  STOKER_ASC explicit Register(const Register<U>& other) {
    __builtin_memcpy(bytes, other.bytes, sizeof(bytes));
  }

  alignas(8) unsigned char bytes[kRegisterBytes];
};

using Mask = Register<bool>;

// The type of a register's elements, and the unsigned integer of their size.
template <typename T>
constexpr Type kLane = type_of<T>();
template <typename T>
constexpr Type kBits = static_cast<Type>(static_cast<int>(Type::u8) + 2 * __builtin_ctz(sizeof(T)));

// The element types that operations take.
constexpr Types kRealLanes = table::kReals | Type::bf16;
constexpr Types kIntegerLanes = table::kBytes | table::kShorts | table::kWords;
constexpr Types kNumberLanes = kRealLanes | kIntegerLanes;
constexpr Types kDivisibleLanes = table::kReals | table::kShorts | table::kWords;

template <typename T, Types kTypes>
concept Among = kTypes.has(kLane<T>);

// A scalar operand takes the type of the register's elements.
template <typename T>
using Scalar = std::type_identity_t<T>;

enum class Pattern { all, first, every, half, quarter };
enum class Merging { zeroing, merging };
enum class Saturation { off, on };
enum class Part {};
enum class Choice {};  // One of two, for the wrappers that pick a function by it.

template <auto kValue>
using Tag = std::integral_constant<decltype(kValue), kValue>;

struct MaskPattern {
  Pattern kind;
  unsigned count;
};

STOKER_ASC Mask make_mask(unsigned size, MaskPattern pattern) {
  const unsigned lanes = kRegisterBytes / size;
  const unsigned step = pattern.kind == Pattern::every ? pattern.count : 1;
  const unsigned end = pattern.kind == Pattern::first     ? pattern.count
                       : pattern.kind == Pattern::half    ? lanes / 2
                       : pattern.kind == Pattern::quarter ? lanes / 4
                                                          : lanes;
  Mask mask;
  __builtin_memset(mask.bytes, 0, sizeof(mask.bytes));
  for (unsigned i = 0; i < end && i < lanes; i += step) mask.bytes[i * size] = 1;
  return mask;
}

}  // namespace stoker::ascend

#define STOKER_REGISTER(T, short_name)            \
  using vector_##T = stoker::ascend::Register<T>; \
  using vector_##short_name = vector_##T;
STOKER_REGISTER(int8_t, s8)
STOKER_REGISTER(uint8_t, u8)
STOKER_REGISTER(int16_t, s16)
STOKER_REGISTER(uint16_t, u16)
STOKER_REGISTER(int32_t, s32)
STOKER_REGISTER(uint32_t, u32)
STOKER_REGISTER(int64_t, s64)
STOKER_REGISTER(uint64_t, u64)
STOKER_REGISTER(half, f16)
STOKER_REGISTER(bfloat16_t, bf16)
STOKER_REGISTER(float, f32)
STOKER_REGISTER(fp8_e4m3fn_t, f8e4m3)
STOKER_REGISTER(fp8_e5m2_t, f8e5m2)
STOKER_REGISTER(fp8_e8m0_t, f8e8m0)
STOKER_REGISTER(hifloat8_t, hif8)
STOKER_REGISTER(fp4x2_e2m1_t, f4e2m1x2)
STOKER_REGISTER(fp4x2_e1m2_t, f4e1m2x2)
#undef STOKER_REGISTER

using vector_bool = stoker::ascend::Mask;

#define STOKER_PATTERN(name, kind, count) \
  constexpr stoker::ascend::MaskPattern PAT_##name{stoker::ascend::Pattern::kind, count};
STOKER_PATTERN(ALL, all, 0)
STOKER_PATTERN(ALLF, first, 0)
STOKER_PATTERN(VL1, first, 1)
STOKER_PATTERN(VL2, first, 2)
STOKER_PATTERN(VL3, first, 3)
STOKER_PATTERN(VL4, first, 4)
STOKER_PATTERN(VL8, first, 8)
STOKER_PATTERN(VL16, first, 16)
STOKER_PATTERN(VL32, first, 32)
STOKER_PATTERN(VL64, first, 64)
STOKER_PATTERN(VL128, first, 128)
STOKER_PATTERN(M3, every, 3)
STOKER_PATTERN(M4, every, 4)
STOKER_PATTERN(H, half, 0)
STOKER_PATTERN(Q, quarter, 0)
#undef STOKER_PATTERN

#define STOKER_TAG(name, ...) constexpr stoker::ascend::Tag<stoker::ascend::__VA_ARGS__> name;
STOKER_TAG(MODE_ZEROING, Merging::zeroing)
STOKER_TAG(MODE_MERGING, Merging::merging)
STOKER_TAG(RS_DISABLE, Saturation::off)
STOKER_TAG(RS_ENABLE, Saturation::on)
STOKER_TAG(ROUND_R, Rounding::rint)
STOKER_TAG(ROUND_A, Rounding::round)
STOKER_TAG(ROUND_F, Rounding::floor)
STOKER_TAG(ROUND_C, Rounding::ceil)
STOKER_TAG(ROUND_Z, Rounding::trunc)
STOKER_TAG(ROUND_O, Rounding::odd)
STOKER_TAG(PART_EVEN, Part{0})
STOKER_TAG(PART_ODD, Part{1})
STOKER_TAG(PART_P0, Part{0})
STOKER_TAG(PART_P1, Part{1})
STOKER_TAG(PART_P2, Part{2})
STOKER_TAG(PART_P3, Part{3})
STOKER_TAG(ASC_POSITION_EVEN, Part{0})
STOKER_TAG(ASC_POSITION_ODD, Part{1})
STOKER_TAG(ASC_DISPERSE_FIRST_QUARTER, Part{0})
STOKER_TAG(ASC_DISPERSE_SECOND_QUARTER, Part{1})
STOKER_TAG(ASC_DISPERSE_THIRD_QUARTER, Part{2})
STOKER_TAG(ASC_DISPERSE_FOURTH_QUARTER, Part{3})
STOKER_TAG(LOWER, Choice{0})
STOKER_TAG(HIGHER, Choice{1})
STOKER_TAG(POS_LOWEST, Choice{0})
STOKER_TAG(POS_HIGHEST, Choice{1})
STOKER_TAG(INC_ORDER, Choice{0})
STOKER_TAG(DEC_ORDER, Choice{1})
STOKER_TAG(Bin_N0, Choice{0})
STOKER_TAG(Bin_N1, Choice{1})
STOKER_TAG(POST_UPDATE, Choice{1})
STOKER_TAG(DINTLV_B8, Choice{0})
STOKER_TAG(DINTLV_B16, Choice{0})
STOKER_TAG(DINTLV_B32, Choice{0})
#undef STOKER_TAG

// asc_update_mask turns on `value` elements, and takes a register's worth off it.
#define STOKER_MASKS(bits)                                                               \
  STOKER_ASC vector_bool asc_create_mask_b##bits(stoker::ascend::MaskPattern pat_mode) { \
    return make_mask((bits) / 8, pat_mode);                                              \
  }                                                                                      \
  STOKER_ASC vector_bool asc_update_mask_b##bits(uint32_t& value) {                      \
    using namespace stoker::ascend;                                                      \
    const uint32_t count = min(value, kRegisterBytes * 8 / (bits));                      \
    value -= count;                                                                      \
    return make_mask((bits) / 8, {Pattern::first, count});                               \
  }
STOKER_MASKS(8)
STOKER_MASKS(16)
STOKER_MASKS(32)
#undef STOKER_MASKS
