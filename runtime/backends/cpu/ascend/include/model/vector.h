#pragma once

// Element-wise operations. Each has a form that takes a count, and one that takes a mask, a number
// of repeats and strides.

#include "tensors.h"

namespace AscendC {

// In the order of stoker::ascend::Rounding.
enum class RoundMode : uint8_t {
  CAST_NONE,
  CAST_RINT,
  CAST_FLOOR,
  CAST_CEIL,
  CAST_ROUND,
  CAST_TRUNC,
  CAST_ODD,
};
enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
enum class MaskMode : uint8_t { NORMAL, COUNTER };

constexpr uint64_t MASK_PLACEHOLDER = 0;
constexpr uint64_t MASK_PLACEHOLDER_LIST[2] = {};

struct UnaryRepeatParams {
  UnaryRepeatParams() = default;
  UnaryRepeatParams(uint16_t dst_block, uint16_t src_block, uint8_t dst_repeat, uint8_t src_repeat)
      : dstBlkStride(dst_block),
        srcBlkStride(src_block),
        dstRepStride(dst_repeat),
        srcRepStride(src_repeat) {}

  uint16_t dstBlkStride = 1, srcBlkStride = 1;
  uint8_t dstRepStride = 8, srcRepStride = 8;
};

struct BinaryRepeatParams {
  BinaryRepeatParams() = default;
  BinaryRepeatParams(uint8_t dst_block, uint8_t src0_block, uint8_t src1_block, uint8_t dst_repeat,
                     uint8_t src0_repeat, uint8_t src1_repeat)
      : dstBlkStride(dst_block),
        src0BlkStride(src0_block),
        src1BlkStride(src1_block),
        dstRepStride(dst_repeat),
        src0RepStride(src0_repeat),
        src1RepStride(src1_repeat) {}

  uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
  uint8_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
};

struct CopyRepeatParams {
  CopyRepeatParams() = default;
  CopyRepeatParams(uint16_t dst_block, uint16_t src_block, uint16_t dst_repeat, uint16_t src_repeat)
      : dstStride(dst_block),
        srcStride(src_block),
        dstRepeatSize(dst_repeat),
        srcRepeatSize(src_repeat) {}

  uint16_t dstStride = 0, srcStride = 0;
  uint16_t dstRepeatSize = 8, srcRepeatSize = 8;
};

struct BrcbRepeatParams {
  BrcbRepeatParams() = default;
  BrcbRepeatParams(uint16_t dst_block, uint16_t dst_repeat)
      : dstBlkStride(dst_block), dstRepStride(dst_repeat) {}

  uint16_t dstBlkStride = 1, dstRepStride = 8;
};

namespace model {

// A scalar operand takes its type from the tensors.
template <typename T>
using Scalar = const std::type_identity_t<T>&;

// A mask is either a number of leading elements, or an array with a bit for each element.
class Mask {
 public:
  template <typename T>
    requires std::is_convertible_v<T, int64_t>
  Mask(T count) : lanes_{Lanes::Form::leading, static_cast<int64_t>(count)} {}
  template <typename T>
    requires std::is_same_v<const T, const uint64_t>
  Mask(T* bits) : lanes_{Lanes::Form::bits, 0, {bits[0], bits[1]}} {}

  Lanes repeated(int64_t repeats, bool set = true) const {
    Lanes lanes = set ? lanes_ : Lanes{Lanes::Form::preset};
    lanes.repeats = repeats;
    return lanes;
  }

 private:
  Lanes lanes_;
};

inline Lanes first(int64_t count) { return {Lanes::Form::count, count}; }

inline VectorCall unary(Function function, const Lanes& lanes, const Span& dst, const Span& src,
                        const UnaryRepeatParams& p = {}, const void* scalar = nullptr) {
  return {
      function, lanes, {dst, p.dstBlkStride, p.dstRepStride}, {src, p.srcBlkStride, p.srcRepStride},
      {},       scalar};
}

inline VectorCall binary(Function function, const Lanes& lanes, const Span& dst, const Span& a,
                         const Span& b, const BinaryRepeatParams& p = {}) {
  return {function,
          lanes,
          {dst, p.dstBlkStride, p.dstRepStride},
          {a, p.src0BlkStride, p.src0RepStride},
          {b, p.src1BlkStride, p.src1RepStride}};
}

constexpr Function comparison(CMPMODE mode) {
  return static_cast<Function>(static_cast<int>(Function::less) + static_cast<int>(mode));
}

inline void cast(const Site& site, VectorCall call, RoundMode mode) {
  call.rounding = static_cast<Rounding>(mode);
  machine().run(site, call);
}

inline void select(const Site& site, VectorCall call, const Span& choice, SELMODE mode,
                   const void* scalar) {
  if ((mode == SELMODE::VSEL_TENSOR_SCALAR_MODE) != (scalar != nullptr)) {
    stoker_host::fail("Select: the mode does not fit the last operand", site.file, site.line);
  }
  call.choice = choice;
  call.choice_repeats = mode == SELMODE::VSEL_CMPMASK_SPR;
  call.scalar = scalar;
  machine().run(site, call);
}

}  // namespace model

inline void SetMaskCount() { model::machine().set_mask_counts(true); }
inline void SetMaskNorm() { model::machine().set_mask_counts(false); }
inline void ResetMask() { model::machine().set_mask(~uint64_t{0}, ~uint64_t{0}); }

template <typename T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low) {
  model::machine().set_mask(high, low);
}

template <typename T, MaskMode Mode = MaskMode::NORMAL>
void SetVectorMask(int32_t count) {
  if (Mode == MaskMode::COUNTER) return model::machine().set_mask(0, count);
  const auto ones = [](int n) {
    return n <= 0 ? 0 : n >= 64 ? ~uint64_t{0} : (uint64_t{1} << n) - 1;
  };
  model::machine().set_mask(ones(count - 64), ones(count));
}

#define STOKER_UNARY(Name, function)                                                               \
  template <typename T>                                                                            \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int32_t count,                   \
            STOKER_HOST_SITE(#Name)) {                                                             \
    model::machine().run(site, model::unary(model::Function::function, model::first(count),        \
                                            dst.span(), src.span()));                              \
  }                                                                                                \
  template <typename T, bool SetMask = true>                                                       \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, model::Mask mask,                \
            uint8_t repeats, const UnaryRepeatParams& params, STOKER_HOST_SITE(#Name)) {           \
    model::machine().run(                                                                          \
        site, model::unary(model::Function::function, mask.repeated(repeats, SetMask), dst.span(), \
                           src.span(), params));                                                   \
  }
STOKER_UNARY(Abs, abs)
STOKER_UNARY(Exp, exp)
STOKER_UNARY(Ln, ln)
STOKER_UNARY(Not, bit_not)
STOKER_UNARY(Reciprocal, reciprocal)
STOKER_UNARY(Relu, relu)
STOKER_UNARY(Rsqrt, rsqrt)
STOKER_UNARY(Sqrt, sqrt)
#undef STOKER_UNARY

// Where `Source` is U, the result may be wider than the operands.
#define STOKER_BINARY(Name, function, Source, ...)                                                 \
  template <typename T __VA_OPT__(, ) __VA_ARGS__>                                                 \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& a, const LocalTensor<Source>& b, \
            int32_t count, STOKER_HOST_SITE(#Name)) {                                              \
    model::machine().run(site, model::binary(model::Function::function, model::first(count),       \
                                             dst.span(), a.span(), b.span()));                     \
  }                                                                                                \
  template <typename T __VA_OPT__(, ) __VA_ARGS__, bool SetMask = true>                            \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& a, const LocalTensor<Source>& b, \
            model::Mask mask, uint8_t repeats, const BinaryRepeatParams& params,                   \
            STOKER_HOST_SITE(#Name)) {                                                             \
    model::machine().run(site,                                                                     \
                         model::binary(model::Function::function, mask.repeated(repeats, SetMask), \
                                       dst.span(), a.span(), b.span(), params));                   \
  }
STOKER_BINARY(Add, add, T)
STOKER_BINARY(And, bit_and, T)
STOKER_BINARY(Div, div, T)
STOKER_BINARY(FusedMulAdd, scale_add, T)
STOKER_BINARY(Max, max, T)
STOKER_BINARY(Min, min, T)
STOKER_BINARY(Mul, mul, T)
STOKER_BINARY(MulAddDst, add_product, U, typename U)
STOKER_BINARY(Or, bit_or, T)
STOKER_BINARY(Sub, sub, T)
#undef STOKER_BINARY

#define STOKER_WITH_SCALAR(Name, function, Source, ...)                                            \
  template <typename T __VA_OPT__(, ) __VA_ARGS__>                                                 \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src,                             \
            model::Scalar<Source> scalar, int32_t count, STOKER_HOST_SITE(#Name)) {                \
    model::machine().run(site, model::unary(model::Function::function, model::first(count),        \
                                            dst.span(), src.span(), {}, &scalar));                 \
  }                                                                                                \
  template <typename T __VA_OPT__(, ) __VA_ARGS__, bool SetMask = true>                            \
  void Name(const LocalTensor<T>& dst, const LocalTensor<Source>& src,                             \
            model::Scalar<Source> scalar, model::Mask mask, uint8_t repeats,                       \
            const UnaryRepeatParams& params, STOKER_HOST_SITE(#Name)) {                            \
    model::machine().run(                                                                          \
        site, model::unary(model::Function::function, mask.repeated(repeats, SetMask), dst.span(), \
                           src.span(), params, &scalar));                                          \
  }
STOKER_WITH_SCALAR(Adds, add, T)
STOKER_WITH_SCALAR(Axpy, add_product, U, typename U)
STOKER_WITH_SCALAR(LeakyRelu, leaky_relu, T)
STOKER_WITH_SCALAR(Maxs, max, T)
STOKER_WITH_SCALAR(Mins, min, T)
STOKER_WITH_SCALAR(Muls, mul, T)
STOKER_WITH_SCALAR(ShiftLeft, shift_left, T)
STOKER_WITH_SCALAR(ShiftRight, shift_right, T)
#undef STOKER_WITH_SCALAR

#define STOKER_GENERATOR(Name, function)                                                           \
  template <typename T>                                                                            \
  void Name(const LocalTensor<T>& dst, model::Scalar<T> value, int32_t count,                      \
            STOKER_HOST_SITE(#Name)) {                                                             \
    model::machine().run(site, model::unary(model::Function::function, model::first(count),        \
                                            dst.span(), {}, {}, &value));                          \
  }                                                                                                \
  template <typename T, bool SetMask = true>                                                       \
  void Name(const LocalTensor<T>& dst, model::Scalar<T> value, model::Mask mask, uint8_t repeats,  \
            uint16_t block_stride, uint8_t repeat_stride, STOKER_HOST_SITE(#Name)) {               \
    model::machine().run(                                                                          \
        site, model::unary(model::Function::function, mask.repeated(repeats, SetMask), dst.span(), \
                           {}, {block_stride, 0, repeat_stride, 0}, &value));                      \
  }
STOKER_GENERATOR(CreateVecIndex, index)
STOKER_GENERATOR(Duplicate, fill)
#undef STOKER_GENERATOR

template <typename T, typename U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, uint32_t count,
          STOKER_HOST_SITE("Cast")) {
  model::cast(
      site, model::unary(model::Function::cast, model::first(count), dst.span(), src.span()), mode);
}

template <typename T, typename U, bool SetMask = true>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, model::Mask mask,
          uint8_t repeats, const UnaryRepeatParams& params, STOKER_HOST_SITE("Cast")) {
  const model::Lanes lanes = mask.repeated(repeats, SetMask);
  model::cast(site, model::unary(model::Function::cast, lanes, dst.span(), src.span(), params),
              mode);
}

template <typename T, bool SetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, model::Mask mask, uint8_t repeats,
          const CopyRepeatParams& p, STOKER_HOST_SITE("Copy")) {
  model::machine().run(site, model::VectorCall{model::Function::copy,
                                               mask.repeated(repeats, SetMask),
                                               {dst.span(), p.dstStride, p.dstRepeatSize},
                                               {src.span(), p.srcStride, p.srcRepeatSize}});
}

#if __NPU_ARCH__ != 2201
template <typename T>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint32_t count,
          STOKER_HOST_SITE("Copy")) {
  model::machine().run(
      site, model::unary(model::Function::copy, model::first(count), dst.span(), src.span()));
}
#endif

// A comparison leaves one bit for each element, which Select() reads.

template <typename T, typename U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b,
             CMPMODE mode, uint32_t count, STOKER_HOST_SITE("Compare")) {
  model::machine().run(site, model::binary(model::comparison(mode), model::first(count), dst.span(),
                                           a.span(), b.span()));
}

template <typename T, typename U>
void Compares(const LocalTensor<U>& dst, const LocalTensor<T>& a, model::Scalar<T> b, CMPMODE mode,
              uint32_t count, STOKER_HOST_SITE("Compares")) {
  model::machine().run(site, model::unary(model::comparison(mode), model::first(count), dst.span(),
                                          a.span(), {}, &b));
}

template <typename T, typename U>
void CompareScalar(const LocalTensor<U>& dst, const LocalTensor<T>& a, model::Scalar<T> b,
                   CMPMODE mode, uint32_t count, STOKER_HOST_SITE("Compares")) {
  Compares(dst, a, b, mode, count, site);
}

template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& choice, const LocalTensor<T>& a,
            const LocalTensor<T>& b, SELMODE mode, uint32_t count, STOKER_HOST_SITE("Select")) {
  const auto call =
      model::binary(model::Function::select, model::first(count), dst.span(), a.span(), b.span());
  model::select(site, call, choice.span(), mode, nullptr);
}

template <typename T, typename U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& choice, const LocalTensor<T>& a,
            model::Scalar<T> b, SELMODE mode, uint32_t count, STOKER_HOST_SITE("Select")) {
  const auto call =
      model::unary(model::Function::select, model::first(count), dst.span(), a.span());
  model::select(site, call, choice.span(), mode, &b);
}

// Whatever the mask, a repeat has a bit for each of its lanes.

template <typename T, typename U, bool SetMask = true>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& a, const LocalTensor<T>& b,
             CMPMODE mode, model::Mask mask, uint8_t repeats, const BinaryRepeatParams& params,
             STOKER_HOST_SITE("Compare")) {
  model::machine().run(site, model::binary(model::comparison(mode), mask.repeated(repeats, SetMask),
                                           dst.span(), a.span(), b.span(), params));
}

template <typename T, typename U, bool SetMask = true>
void Compares(const LocalTensor<U>& dst, const LocalTensor<T>& a, model::Scalar<T> b, CMPMODE mode,
              model::Mask mask, uint8_t repeats, const UnaryRepeatParams& params,
              STOKER_HOST_SITE("Compares")) {
  model::machine().run(site, model::unary(model::comparison(mode), mask.repeated(repeats, SetMask),
                                          dst.span(), a.span(), params, &b));
}

template <typename T, typename U, bool SetMask = true>
void CompareScalar(const LocalTensor<U>& dst, const LocalTensor<T>& a, model::Scalar<T> b,
                   CMPMODE mode, model::Mask mask, uint8_t repeats, const UnaryRepeatParams& params,
                   STOKER_HOST_SITE("Compares")) {
  Compares<T, U, SetMask>(dst, a, b, mode, mask, repeats, params, site);
}

template <typename T, typename U, bool SetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& choice, const LocalTensor<T>& a,
            const LocalTensor<T>& b, SELMODE mode, model::Mask mask, uint8_t repeats,
            const BinaryRepeatParams& params, STOKER_HOST_SITE("Select")) {
  const auto call = model::binary(model::Function::select, mask.repeated(repeats, SetMask),
                                  dst.span(), a.span(), b.span(), params);
  model::select(site, call, choice.span(), mode, nullptr);
}

template <typename T, typename U, bool SetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& choice, const LocalTensor<T>& a,
            model::Scalar<T> b, SELMODE mode, model::Mask mask, uint8_t repeats,
            const BinaryRepeatParams& params, STOKER_HOST_SITE("Select")) {
  const auto call = model::binary(model::Function::select, mask.repeated(repeats, SetMask),
                                  dst.span(), a.span(), {}, params);
  model::select(site, call, choice.span(), mode, &b);
}

template <typename T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, uint8_t repeats,
          const BrcbRepeatParams& p, STOKER_HOST_SITE("Brcb")) {
  model::machine().run(site, model::ShuffleCall{model::ShuffleCall::Form::broadcast,
                                                {dst.span(), p.dstBlkStride, p.dstRepStride},
                                                src.span(),
                                                repeats});
}

template <typename T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<uint32_t>& offsets, uint32_t base, uint32_t count,
            STOKER_HOST_SITE("Gather")) {
  model::machine().run(
      site,
      model::ShuffleCall{
          model::ShuffleCall::Form::gather, {dst.span()}, src.span(), count, offsets.span(), base});
}

template <typename T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
               STOKER_HOST_SITE("Transpose")) {
  model::machine().run(
      site, model::ShuffleCall{model::ShuffleCall::Form::transpose, {dst.span()}, src.span()});
}

}  // namespace AscendC
