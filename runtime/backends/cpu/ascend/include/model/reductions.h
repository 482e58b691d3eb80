#pragma once

// Sums, maxima and minima: of a whole tensor, or of each repeat, block or pair.

#include "vector.h"

namespace AscendC {

enum class ReduceType : uint8_t { SUM, MAX, MIN };
enum class ReduceOrder : uint8_t {
  ORDER_VALUE_INDEX,
  ORDER_INDEX_VALUE,
  ORDER_ONLY_VALUE,
  ORDER_ONLY_INDEX,
};

namespace model {

constexpr Function function_of(ReduceType type) {
  if (type == ReduceType::SUM) return Function::add;
  return type == ReduceType::MAX ? Function::max : Function::min;
}

inline void reduce_all(const Site& site, Function function, const Lanes& lanes, const Span& dst,
                       const Span& src, const Span& scratch, int64_t repeat_stride, bool index) {
  const auto result = index ? ReduceCall::Result::value_index : ReduceCall::Result::value;
  machine().run(site, ReduceCall{function,
                                 ReduceCall::Scope::all,
                                 result,
                                 lanes,
                                 dst,
                                 {src, 1, repeat_stride},
                                 1,
                                 scratch});
}

inline void reduce_each(const Site& site, ReduceType type, ReduceCall::Scope scope,
                        const Lanes& lanes, const Span& dst, int64_t dst_stride, const Operand& src,
                        ReduceOrder order = ReduceOrder::ORDER_ONLY_VALUE) {
  const auto result =
      type == ReduceType::SUM ? ReduceCall::Result::value : static_cast<ReduceCall::Result>(order);
  machine().run(site, ReduceCall{function_of(type), scope, result, lanes, dst, src, dst_stride});
}

}  // namespace model

template <typename T>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch,
               int32_t count, STOKER_HOST_SITE("ReduceSum")) {
  model::reduce_all(site, model::Function::add, model::first(count), dst.span(), src.span(),
                    scratch.span(), 8, false);
}

template <typename T>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch,
               model::Mask mask, int32_t repeats, int32_t repeat_stride,
               STOKER_HOST_SITE("ReduceSum")) {
  model::reduce_all(site, model::Function::add, mask.repeated(repeats), dst.span(), src.span(),
                    scratch.span(), repeat_stride, false);
}

#define STOKER_EXTREME(Name, function)                                                           \
  template <typename T>                                                                          \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch, \
            int32_t count, bool index = false, STOKER_HOST_SITE(#Name)) {                        \
    model::reduce_all(site, model::Function::function, model::first(count), dst.span(),          \
                      src.span(), scratch.span(), 8, index);                                     \
  }                                                                                              \
  template <typename T>                                                                          \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch, \
            model::Mask mask, int32_t repeats, int32_t repeat_stride, bool index = false,        \
            STOKER_HOST_SITE(#Name)) {                                                           \
    model::reduce_all(site, model::Function::function, mask.repeated(repeats), dst.span(),       \
                      src.span(), scratch.span(), repeat_stride, index);                         \
  }
STOKER_EXTREME(ReduceMax, max)
STOKER_EXTREME(ReduceMin, min)
#undef STOKER_EXTREME

// Recent releases have one name for each scope. Earlier ones have one for each function too, and
// take the repeats before the mask for blocks and pairs.

#define STOKER_EACH(Name, scope, type, leading, default_order, ...)                            \
  template <__VA_ARGS__, bool SetMask = true>                                                  \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, leading, int32_t dst_stride, \
            int32_t block_stride, int32_t repeat_stride,                                       \
            ReduceOrder order = ReduceOrder::default_order, STOKER_HOST_SITE(#Name)) {         \
    model::reduce_each(site, type, model::ReduceCall::Scope::scope,                            \
                       mask.repeated(repeats, SetMask), dst.span(), dst_stride,                \
                       {src.span(), block_stride, repeat_stride}, order);                      \
  }
#define STOKER_MASK_FIRST model::Mask mask, int32_t repeats
#define STOKER_MASK_LAST int32_t repeats, model::Mask mask
#define STOKER_ANY ReduceType Kind, typename T, typename U = T
STOKER_EACH(ReduceRepeat, repeat, Kind, STOKER_MASK_FIRST, ORDER_VALUE_INDEX, STOKER_ANY)
STOKER_EACH(ReduceDataBlock, block, Kind, STOKER_MASK_FIRST, ORDER_ONLY_VALUE, STOKER_ANY)
STOKER_EACH(ReducePairElem, pair, Kind, STOKER_MASK_FIRST, ORDER_ONLY_VALUE, STOKER_ANY)
STOKER_EACH(WholeReduceSum, repeat, ReduceType::SUM, STOKER_MASK_FIRST, ORDER_ONLY_VALUE,
            typename T)
STOKER_EACH(WholeReduceMax, repeat, ReduceType::MAX, STOKER_MASK_FIRST, ORDER_VALUE_INDEX,
            typename T)
STOKER_EACH(WholeReduceMin, repeat, ReduceType::MIN, STOKER_MASK_FIRST, ORDER_VALUE_INDEX,
            typename T)
STOKER_EACH(BlockReduceSum, block, ReduceType::SUM, STOKER_MASK_LAST, ORDER_ONLY_VALUE, typename T)
STOKER_EACH(BlockReduceMax, block, ReduceType::MAX, STOKER_MASK_LAST, ORDER_ONLY_VALUE, typename T)
STOKER_EACH(BlockReduceMin, block, ReduceType::MIN, STOKER_MASK_LAST, ORDER_ONLY_VALUE, typename T)
STOKER_EACH(PairReduceSum, pair, ReduceType::SUM, STOKER_MASK_LAST, ORDER_ONLY_VALUE, typename T)
#undef STOKER_ANY
#undef STOKER_MASK_LAST
#undef STOKER_MASK_FIRST
#undef STOKER_EACH

}  // namespace AscendC
