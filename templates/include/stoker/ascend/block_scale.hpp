#pragma once

// Quantization with one scale for each block of numbers. Maxima and scales never leave the vector
// unit, so the scalar unit runs ahead and keeps both buffers of each queue busy.

#include <kernel_operator.h>

#include <stoker/ascend/matrix.hpp>
#include <stoker/ascend/narrow.hpp>
#include <stoker/ascend/rows.hpp>

namespace stoker {

constexpr uint32_t kMaxBlockScales = 128;  // Of one tile.

// Scale is float, or uint8_t for e8m0. `spare` has room for a tile, and for 8 floats a block.
template <typename Format, typename Scale, bool kPowerOfTwo>
class BlockScaler {
 public:
  using Floats = AscendC::LocalTensor<float>;

  __aicore__ inline explicit BlockScaler(AscendC::TPipe& pipe) {
    pipe.InitBuffer(out_, 2, kMaxBlockScales * sizeof(Scale));
    largest = local_tensor<float>(pipe, kMaxBlockScales);
    factors = local_tensor<float>(pipe, kMaxBlockScales);
  }

  // Each row of `blocks` is a block. It stores their scales, and divides the values by them.
  __aicore__ inline void scale_rows(const AscendC::GlobalTensor<Scale>& scales,
                                    const Floats& values, const Floats& spare,
                                    const Matrix& blocks) {
    AscendC::Abs(spare, values, blocks.rows * blocks.pitch);
    vector_barrier();
    reduce_rows<Operator::max>(largest, spare, blocks);
    store_scales(scales, spare, blocks.rows);
    with_column<Operator::mul>(values, values, factors, spare, blocks);
  }

  // Works the scales out from `largest`, and leaves in `factors` what to multiply each block by.
  __aicore__ inline void store_scales(const AscendC::GlobalTensor<Scale>& to, const Floats& spare,
                                      uint32_t count) {
    const Floats scales = largest;
    AscendC::Maxs(scales, largest, kLeastBlockMaximum, count);
    AscendC::Duplicate(spare, Format::kLargest, count);
    AscendC::Duplicate(factors, 1.0F, count);
    vector_barrier();
    AscendC::Div(scales, scales, spare, count);
    vector_barrier();
    if constexpr (kPowerOfTwo) round_up_to_power_of_two(scales, count);
    AscendC::Div(factors, factors, scales, count);  // Reciprocal is not exact.
    vector_barrier();
    const AscendC::LocalTensor<Scale> result = out_.AllocTensor<Scale>();
    if constexpr (sizeof(Scale) == 1) {
      encode_e8m0(result, scales, spare.ReinterpretCast<half>(), count);
    } else {
      convert(result, scales, count);
    }
    send(out_, to, result, count);
  }

  Floats largest, factors;

 private:
  OutQueue out_;
};

constexpr uint32_t kFp8Block = 128;  // The elements that share a scale in a fused cast.

// A row kernel finishes a tile of its result through one of the next two. `Scale` void stands for
// no FP8. The kernel's last instruction has written `values`, or floats_for() without FP8.
template <typename T, typename Scale, bool kPowerOfTwo>
class RowOutput {
 public:
  using Element = uint8_t;
  using Floats = AscendC::LocalTensor<float>;

  __aicore__ inline RowOutput(AscendC::TPipe& pipe, __gm__ Scale* scales, uint64_t elements)
      : scaler_(pipe), scales_(global_tensor(scales, elements / kFp8Block)) {}

  __aicore__ static inline Floats destination(const AscendC::LocalTensor<uint8_t>& /*tile*/,
                                              const Floats& values) {
    return values;
  }

  // `first` numbers the tile's first element among all of the result.
  __aicore__ inline void finish(const AscendC::LocalTensor<uint8_t>& tile, const Floats& values,
                                const Floats& spare, uint64_t first, uint32_t count) {
    // Rounding to T first gives the bytes that `quantize` makes of the unfused result.
    settle(spare.ReinterpretCast<T>(), values, count);
    if constexpr (sizeof(T) != sizeof(float)) convert(values, spare.ReinterpretCast<T>(), count);
    scaler_.scale_rows(scales_[first / kFp8Block], values, spare,
                       {count / kFp8Block, kFp8Block, kFp8Block});
    encode<E4M3>(tile, values, spare.ReinterpretCast<half>(), count);
  }

 private:
  BlockScaler<E4M3, Scale, kPowerOfTwo> scaler_;
  AscendC::GlobalTensor<Scale> scales_;
};

template <typename T, bool kPowerOfTwo>
class RowOutput<T, void, kPowerOfTwo> {
 public:
  using Element = T;
  using Floats = AscendC::LocalTensor<float>;

  __aicore__ inline RowOutput(AscendC::TPipe& /*pipe*/, __gm__ void* /*scales*/,
                              uint64_t /*elements*/) {}

  __aicore__ static inline Floats destination(const AscendC::LocalTensor<T>& tile,
                                              const Floats& values) {
    return floats_for(tile, values);
  }

  __aicore__ inline void finish(const AscendC::LocalTensor<T>& tile, const Floats& values,
                                const Floats& /*spare*/, uint64_t /*first*/, uint32_t count) {
    settle(tile, values, count);
  }
};

}  // namespace stoker
