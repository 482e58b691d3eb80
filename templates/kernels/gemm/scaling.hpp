#pragma once

// Vector work on sums whose rows are kSide apart.

#include "channels.hpp"

namespace stoker {

// Up to kCount scales, which are f32 or the bytes of e8m0, as floats in UB.
template <typename Scale, uint32_t kCount>
class ScaleTable {
 public:
  __aicore__ inline explicit ScaleTable(AscendC::TPipe& pipe)
      : values_(local_tensor<float>(pipe, kCount)) {
    if constexpr (sizeof(Scale) == 1) {
      codes_ = local_tensor<uint8_t>(pipe, kCount);
      spare_ = local_tensor<half>(pipe, kCount);
    }
  }

  // In UB the rows are `pitch` apart, a multiple of 32.
  __aicore__ inline void read(const Block<Scale>& block, uint32_t pitch) {
    const Rectangle shape{block.rows, block.columns, block.pitch, pitch};
    hand_over<AscendC::HardEvent::V_MTE2>();
    if constexpr (sizeof(Scale) == 1) {
      load(codes_, block.tensor(), shape);
      hand_over<AscendC::HardEvent::MTE2_V>();
      decode_e8m0(values_, codes_, spare_, block.rows * pitch);
    } else {
      load(values_, block.tensor(), shape);
      hand_over<AscendC::HardEvent::MTE2_V>();
    }
  }

  __aicore__ inline const AscendC::LocalTensor<float>& values() const { return values_; }

 private:
  AscendC::LocalTensor<float> values_;
  AscendC::LocalTensor<uint8_t> codes_;
  AscendC::LocalTensor<half> spare_;
};

// kSide offsets for Gather, from 0 and `step` floats apart.
__aicore__ inline AscendC::LocalTensor<uint32_t> make_offsets(AscendC::TPipe& pipe, int32_t step) {
  const AscendC::LocalTensor<int32_t> offsets = local_tensor<int32_t>(pipe, kSide);
  AscendC::CreateVecIndex(offsets, 0, kSide);
  vector_barrier();
  AscendC::Muls(offsets, offsets, static_cast<int32_t>(step * sizeof(float)), kSide);
  vector_barrier();
  return offsets.ReinterpretCast<uint32_t>();
}

// A repeat is 64 columns of one row. The last operand is a block from spread(), or one row for all.
__aicore__ inline AscendC::BinaryRepeatParams by_rows() {
  return {1, 1, 0, kSide / kBlockFloats, kSide / kBlockFloats, 1};
}
__aicore__ inline AscendC::BinaryRepeatParams by_columns() {
  return {1, 1, 1, kSide / kBlockFloats, kSide / kBlockFloats, 0};
}

}  // namespace stoker
