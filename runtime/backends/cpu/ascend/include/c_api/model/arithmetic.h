#pragma once

// Operations from registers to registers.

#include "registers.h"

namespace stoker::ascend {

using enum RegisterCall::Form;

STOKER_ASC void on_registers(const Site& site, RegisterCall::Form form, Function function,
                             Type type, void* dst, const void* a, const void* b, const void* mask,
                             bool b_is_scalar = false, bool merges = false) {
  raw().run(site, RegisterCall{form, function, type, type, dst, a, b, mask, b_is_scalar, merges});
}

STOKER_ASC void on_part(const Site& site, RegisterCall::Form form, Function function, Type to,
                        Type from, void* dst, const void* a, const void* mask, unsigned part,
                        bool merges = false) {
  raw().run(site,
            RegisterCall{form, function, to, from, dst, a, nullptr, mask, false, merges, part});
}

STOKER_ASC void with_two_results(const Site& site, RegisterCall::Form form, Function function,
                                 Type type, void* dst, void* second, const void* a, const void* b,
                                 const void* mask = nullptr, const void* carries = nullptr) {
  RegisterCall call{form, function, type, type, dst, a, b, mask};
  call.second = second;
  call.carries = carries;
  raw().run(site, call);
}

// The functions are in a namespace of their own, which keeps the model's names out of kernels.
namespace c_api {

// Most operations have two names: the API's, and the compiler's own, whose last argument says
// whether the elements that are off keep their value. `operands` is a list in parentheses.
#define STOKER_LIST(...) __VA_ARGS__
#define STOKER_TWO_NAMES(name, own_name, Kind, operands, call)                                     \
  template <Kind T>                                                                                \
  STOKER_ASC void name(Register<T>& dst, STOKER_LIST operands, const Mask& mask,                   \
                       STOKER_HOST_SITE(#name)) {                                                  \
    const bool merges = false;                                                                     \
    call;                                                                                          \
  }                                                                                                \
  template <Kind T>                                                                                \
  STOKER_ASC void own_name(Register<T>& dst, STOKER_LIST operands, const Mask& mask, Merging mode, \
                           STOKER_HOST_SITE(#own_name)) {                                          \
    const bool merges = mode == Merging::merging;                                                  \
    call;                                                                                          \
  }

#define STOKER_UNARY(name, own_name, function, types)                                          \
  STOKER_TWO_NAMES(name, own_name, Among<types>, (const Register<T>& src),                     \
                   on_registers(site, each, Function::function, kLane<T>, &dst, &src, nullptr, \
                                &mask, false, merges))
STOKER_UNARY(asc_abs, vabs, abs, kNumberLanes)
STOKER_UNARY(asc_neg, vneg, negate, kNumberLanes)
STOKER_UNARY(asc_relu, vrelu, relu, table::kReals | Type::i32)
STOKER_UNARY(asc_sqrt, vsqrt, sqrt, table::kReals)
STOKER_UNARY(asc_exp, vexp, exp, table::kReals)
STOKER_UNARY(asc_ln, vln, ln, table::kReals)
#undef STOKER_UNARY

#define STOKER_BINARY(name, own_name, function, types, Second)                                \
  STOKER_TWO_NAMES(name, own_name, Among<types>,                                              \
                   (const Register<T>& src0, const Register<Second>& src1),                   \
                   on_registers(site, each, Function::function, kLane<T>, &dst, &src0, &src1, \
                                &mask, false, merges))
STOKER_BINARY(asc_add, vadd, add, kNumberLanes, T)
STOKER_BINARY(asc_sub, vsub, sub, kNumberLanes, T)
STOKER_BINARY(asc_mul, vmul, mul, table::kMiddle, T)
STOKER_BINARY(asc_div, vdiv, div, kDivisibleLanes, T)
STOKER_BINARY(asc_max, vmax, max, kNumberLanes, T)
STOKER_BINARY(asc_min, vmin, min, kNumberLanes, T)
STOKER_BINARY(asc_abs_sub, vabsdif, abs_sub, table::kReals, T)
STOKER_BINARY(asc_prelu, vprelu, leaky_relu, table::kReals, T)
STOKER_BINARY(asc_mula, vmula, add_product, table::kMiddle, T)
STOKER_BINARY(asc_madd, vmadd, scale_add, kRealLanes, T)
STOKER_BINARY(asc_shiftleft, vshl, shift_left, kIntegerLanes, std::make_signed_t<T>)
STOKER_BINARY(asc_shiftright, vshr, shift_right, kIntegerLanes, std::make_signed_t<T>)
#undef STOKER_BINARY

#define STOKER_WITH_SCALAR(name, own_name, function, types)                                   \
  STOKER_TWO_NAMES(name, own_name, Among<types>, (const Register<T>& src, Scalar<T> value),   \
                   on_registers(site, each, Function::function, kLane<T>, &dst, &src, &value, \
                                &mask, true, merges))
STOKER_WITH_SCALAR(asc_add_scalar, vadds, add, kNumberLanes)
STOKER_WITH_SCALAR(asc_mul_scalar, vmuls, mul, table::kMiddle)
STOKER_WITH_SCALAR(asc_max_scalar, vmaxs, max, kNumberLanes)
STOKER_WITH_SCALAR(asc_min_scalar, vmins, min, kNumberLanes)
STOKER_WITH_SCALAR(asc_shiftleft_scalar, vshls, shift_left, kIntegerLanes)
STOKER_WITH_SCALAR(asc_shiftright_scalar, vshrs, shift_right, kIntegerLanes)
STOKER_WITH_SCALAR(asc_leakyrelu, vlrelu, leaky_relu, table::kReals)
STOKER_WITH_SCALAR(asc_axpy, vaxpy, add_product, table::kReals)
#undef STOKER_WITH_SCALAR

// These work on bits, so they take registers of any type, and masks.
#define STOKER_BITWISE(name, own_name, function)                                                 \
  STOKER_TWO_NAMES(name, own_name, typename, (const Register<T>& src0, const Register<T>& src1), \
                   on_registers(site, each, Function::function, kBits<T>, &dst, &src0, &src1,    \
                                &mask, false, merges))
STOKER_BITWISE(asc_and, vand, bit_and)
STOKER_BITWISE(asc_or, vor, bit_or)
STOKER_BITWISE(asc_xor, vxor, bit_xor)
#undef STOKER_BITWISE

STOKER_TWO_NAMES(asc_not, vnot, typename, (const Register<T>& src),
                 on_registers(site, each, Function::bit_not, kBits<T>, &dst, &src, nullptr, &mask,
                              false, merges))
STOKER_TWO_NAMES(asc_duplicate_scalar, vdup, typename, (Scalar<T> value),
                 on_part(site, broadcast, Function::copy, kBits<T>, kBits<T>, &dst, &value, &mask,
                         0, merges))
#undef STOKER_TWO_NAMES
#undef STOKER_LIST

template <typename T>
STOKER_ASC void asc_select(Register<T>& dst, const Register<T>& src0, const Register<T>& src1,
                           const Mask& mask, STOKER_HOST_SITE("asc_select")) {
  on_registers(site, select, Function::copy, kBits<T>, &dst, &src0, &src1, &mask);
}

STOKER_ASC void asc_exp_sub(Register<float>& dst, const Register<float>& src0,
                            const Register<float>& src1, const Mask& mask,
                            STOKER_HOST_SITE("asc_exp_sub")) {
  on_registers(site, each, Function::exp_sub, Type::f32, &dst, &src0, &src1, &mask);
}

#define STOKER_COMPARE(name, function)                                                          \
  template <Among<kNumberLanes> T>                                                              \
  STOKER_ASC void name(Mask& dst, const Register<T>& src0, const Register<T>& src1,             \
                       const Mask& mask, STOKER_HOST_SITE(#name)) {                             \
    on_registers(site, compare, Function::function, kLane<T>, &dst, &src0, &src1, &mask);       \
  }                                                                                             \
  template <Among<kNumberLanes> T>                                                              \
  STOKER_ASC void name##_scalar(Mask& dst, const Register<T>& src, Scalar<T> value,             \
                                const Mask& mask, STOKER_HOST_SITE(#name "_scalar")) {          \
    on_registers(site, compare, Function::function, kLane<T>, &dst, &src, &value, &mask, true); \
  }
STOKER_COMPARE(asc_lt, less)
STOKER_COMPARE(asc_gt, greater)
STOKER_COMPARE(asc_eq, equal)
STOKER_COMPARE(asc_le, less_equal)
STOKER_COMPARE(asc_ge, greater_equal)
STOKER_COMPARE(asc_ne, not_equal)
#undef STOKER_COMPARE

// A subtraction's carry is set where it does not borrow.
#define STOKER_CARRY(name, function)                                                              \
  template <Among<table::kWords> T>                                                               \
  STOKER_ASC void name(Mask& carry, Register<T>& dst, const Register<T>& src0,                    \
                       const Register<T>& src1, const Mask& mask, STOKER_HOST_SITE(#name)) {      \
    with_two_results(site, with_carry, Function::function, Type::u32, &dst, &carry, &src0, &src1, \
                     &mask);                                                                      \
  }                                                                                               \
  template <Among<table::kWords> T>                                                               \
  STOKER_ASC void name##c(Mask& carry, Register<T>& dst, const Register<T>& src0,                 \
                          const Register<T>& src1, const Mask& carry_src, const Mask& mask,       \
                          STOKER_HOST_SITE(#name "c")) {                                          \
    with_two_results(site, with_carry, Function::function, Type::u32, &dst, &carry, &src0, &src1, \
                     &mask, &carry_src);                                                          \
  }
STOKER_CARRY(asc_add, add)
STOKER_CARRY(asc_sub, sub)
#undef STOKER_CARRY

template <Among<table::kWords> T>
STOKER_ASC void asc_mull(Register<T>& dst0, Register<T>& dst1, const Register<T>& src0,
                         const Register<T>& src1, const Mask& mask, STOKER_HOST_SITE("asc_mull")) {
  with_two_results(site, wide_mul, Function::mul, kLane<T>, &dst0, &dst1, &src0, &src1, &mask);
}

template <typename T>
STOKER_ASC void asc_duplicate_scalar(Register<T>& dst, Scalar<T> value,
                                     STOKER_HOST_SITE("asc_duplicate_scalar")) {
  on_part(site, broadcast, Function::copy, kBits<T>, kBits<T>, &dst, &value, nullptr, 0);
}

template <typename T>
STOKER_ASC void vdup(Register<T>& dst, const Register<T>& src, const Mask& mask, Choice position,
                     Merging mode, STOKER_HOST_SITE("vdup")) {
  on_part(site, broadcast, Function::copy, kBits<T>, kBits<T>, &dst, &src, &mask,
          position == POS_LOWEST ? 0 : kRegisterBytes / sizeof(T) - 1, mode == Merging::merging);
}

#define STOKER_REARRANGE(name, form, part)                                            \
  template <typename T>                                                               \
  STOKER_ASC void name(Register<T>& dst, const Register<T>& src, const Mask& mask,    \
                       STOKER_HOST_SITE(#name)) {                                     \
    on_part(site, form, Function::copy, kBits<T>, kBits<T>, &dst, &src, &mask, part); \
  }
STOKER_REARRANGE(asc_duplicate, broadcast, 0)
STOKER_REARRANGE(asc_duplicate_highest, broadcast, kRegisterBytes / sizeof(T) - 1)
STOKER_REARRANGE(asc_squeeze, squeeze, 0)
#undef STOKER_REARRANGE

template <Among<kIntegerLanes> T>
STOKER_ASC void asc_unsqueeze(Register<T>& dst, const Mask& mask,
                              STOKER_HOST_SITE("asc_unsqueeze")) {
  on_registers(site, count_mask, Function::add, kLane<T>, &dst, nullptr, nullptr, &mask);
}

#define STOKER_RAMP(name, function)                                                               \
  template <Among<kNumberLanes> T>                                                                \
  STOKER_ASC void name(Register<T>& dst, Scalar<T> value, STOKER_HOST_SITE(#name)) {              \
    on_registers(site, ramp, Function::function, kLane<T>, &dst, nullptr, &value, nullptr, true); \
  }
STOKER_RAMP(asc_arange, add)
STOKER_RAMP(asc_arange_descend, sub)
#undef STOKER_RAMP

template <typename T, typename Index>
  requires(std::is_integral_v<Index> && sizeof(Index) == sizeof(T))
STOKER_ASC void asc_gather(Register<T>& dst, const Register<T>& src, const Register<Index>& index,
                           STOKER_HOST_SITE("asc_gather")) {
  on_registers(site, permute, Function::copy, kBits<T>, &dst, &src, &index, nullptr);
}

// A sum of 16-bit integers has 32 bits.
#define STOKER_REDUCE(name, function, bytes)                                                 \
  template <typename To, Among<kDivisibleLanes> T>                                           \
    requires(sizeof(To) ==                                                                   \
             (Function::function == Function::add && std::is_integral_v<T> ? 4 : sizeof(T))) \
  STOKER_ASC void name(Register<To>& dst, const Register<T>& src, const Mask& mask,          \
                       Merging mode = MODE_ZEROING, STOKER_HOST_SITE(#name)) {               \
    on_part(site, reduce, Function::function, kLane<To>, kLane<T>, &dst, &src, &mask,        \
            (bytes) / sizeof(T), mode == Merging::merging);                                  \
  }
#define STOKER_REDUCTIONS(name, own_name, function) \
  STOKER_REDUCE(name, function, kRegisterBytes)     \
  STOKER_REDUCE(own_name, function, kRegisterBytes) \
  STOKER_REDUCE(name##_datablock, function, kBlockBytes)
STOKER_REDUCTIONS(asc_reduce_sum, vcadd, add)
STOKER_REDUCTIONS(asc_reduce_max, vcmax, max)
STOKER_REDUCTIONS(asc_reduce_min, vcmin, min)
#undef STOKER_REDUCTIONS
#undef STOKER_REDUCE

template <Among<table::kReals> T>
STOKER_ASC void asc_pair_reduce_sum(Register<T>& dst, const Register<T>& src, const Mask& mask,
                                    STOKER_HOST_SITE("asc_pair_reduce_sum")) {
  on_part(site, reduce, Function::add, kLane<T>, kLane<T>, &dst, &src, &mask, 2);
}

// For masks, the name says how wide the elements are.
#define STOKER_WEAVE(name, form, Of, type)                                          \
  STOKER_ASC void name(Of& dst0, Of& dst1, const Of& src0, const Of& src1,          \
                       STOKER_HOST_SITE(#name)) {                                   \
    with_two_results(site, form, Function::copy, type, &dst0, &dst1, &src0, &src1); \
  }
#define STOKER_WEAVES(name, form)                                                               \
  template <typename T>                                                                         \
  STOKER_WEAVE(name, form, Register<T>, kBits<T>)                                               \
  STOKER_WEAVE(name##_b8, form, Mask, Type::u8) STOKER_WEAVE(name##_b16, form, Mask, Type::u16) \
      STOKER_WEAVE(name##_b32, form, Mask, Type::u32)
STOKER_WEAVES(asc_intlv, interleave)
STOKER_WEAVES(asc_deintlv, deinterleave)
#undef STOKER_WEAVES
#undef STOKER_WEAVE

#define STOKER_HALVES(packs, unpacks, part)                                                       \
  template <Among<kIntegerLanes> Narrow, Among<kIntegerLanes> Wide>                               \
    requires(sizeof(Wide) == 2 * sizeof(Narrow))                                                  \
  STOKER_ASC void packs(Register<Narrow>& dst, const Register<Wide>& src,                         \
                        STOKER_HOST_SITE(#packs)) {                                               \
    on_part(site, pack, Function::copy, kLane<Narrow>, kLane<Wide>, &dst, &src, nullptr, part);   \
  }                                                                                               \
  template <Among<kIntegerLanes> Wide, Among<kIntegerLanes> Narrow>                               \
    requires(sizeof(Wide) == 2 * sizeof(Narrow))                                                  \
  STOKER_ASC void unpacks(Register<Wide>& dst, const Register<Narrow>& src,                       \
                          STOKER_HOST_SITE(#unpacks)) {                                           \
    on_part(site, unpack, Function::copy, kLane<Wide>, kLane<Narrow>, &dst, &src, nullptr, part); \
  }                                                                                               \
  STOKER_ASC void packs(Mask& dst, const Mask& src, STOKER_HOST_SITE(#packs)) {                   \
    on_part(site, pack, Function::copy, Type::u8, Type::u16, &dst, &src, nullptr, part);          \
  }                                                                                               \
  STOKER_ASC void unpacks(Mask& dst, const Mask& src, STOKER_HOST_SITE(#unpacks)) {               \
    on_part(site, unpack, Function::copy, Type::u16, Type::u8, &dst, &src, nullptr, part);        \
  }
STOKER_HALVES(asc_pack_to_low, asc_unpack_lower, 0)
STOKER_HALVES(asc_pack_to_high, asc_unpack_upper, 1)
#undef STOKER_HALVES

#define STOKER_HISTOGRAM(name, function, part)                                                  \
  STOKER_ASC void name(Register<uint16_t>& dst, const Register<uint8_t>& src, const Mask& mask, \
                       STOKER_HOST_SITE(#name)) {                                               \
    on_part(site, histogram, Function::function, Type::u16, Type::u8, &dst, &src, &mask, part,  \
            true);                                                                              \
  }
STOKER_HISTOGRAM(asc_frequency_histogram_bin0, equal, 0)
STOKER_HISTOGRAM(asc_frequency_histogram_bin1, equal, 1)
STOKER_HISTOGRAM(asc_cumulative_histogram_bin0, less_equal, 0)
STOKER_HISTOGRAM(asc_cumulative_histogram_bin1, less_equal, 1)
#undef STOKER_HISTOGRAM

}  // namespace c_api
}  // namespace stoker::ascend

using namespace stoker::ascend::c_api;
