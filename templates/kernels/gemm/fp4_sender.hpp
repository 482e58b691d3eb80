#pragma once

// The vector cores' part in a product of e4m3 with FP4. They widen both operands to bf16, which
// holds an e2m1 times its e8m0 scale exactly, and send them as OperandSender does.

#include "scaling.hpp"

namespace stoker {

constexpr uint32_t kFp4ScaleBlock = 32;  // Elements of k that share a scale.

class Fp4Sender {
 public:
  __aicore__ inline Fp4Sender(AscendC::TPipe& pipe, const ChannelMemory& memory)
      : memory_(memory),
        scales_(pipe),
        spare_(local_tensor<half>(pipe, kCount)),
        values_(local_tensor<float>(pipe, kCount)),
        factors_(local_tensor<float>(pipe, kCount)),
        scale_offsets_(local_tensor<uint32_t>(pipe, kCount)) {
    pipe.InitBuffer(in_, 2, kCount);
    pipe.InitBuffer(out_, 2, kCount * sizeof(bfloat16_t));
    constexpr uint32_t kInRow = kSide / kFp4ScaleBlock;
    for (uint32_t i = 0; i < kRows * kInRow; ++i) {
      const uint32_t offset = (i / kInRow * kUbBlock + i % kInRow) * sizeof(float);
      AscendC::Duplicate(scale_offsets_[i * kFp4ScaleBlock], offset, kFp4ScaleBlock);
    }
    vector_barrier();
  }

  // The columns of `codes` count bytes. Only E2M1 has `scales`.
  template <typename Format>
  __aicore__ inline void send_widened(const Block<uint8_t>& codes,
                                      const Block<uint8_t>& scales = {}) {
    const AscendC::GlobalTensor<bfloat16_t> slot =
        memory_.operand_slot<bfloat16_t>(slots_.wait_for_empty<PIPE_MTE3>());
    const mix::Half own(codes.rows);
    for (uint64_t row = own.first; row < own.first + own.rows; row += kRows) {
      const uint32_t rows = at_most(kRows, own.first + own.rows - row);
      const uint32_t count = rows * kSide;
      fetch(in_, codes.tensor()[row * codes.pitch],
            Rectangle{rows, codes.columns, codes.pitch, kSide * Format::kBits / 8});
      AscendC::LocalTensor<uint8_t> bytes = in_.DeQue<uint8_t>();
      decode<Format>(values_, bytes, spare_, count);
      in_.FreeTensor(bytes);
      if constexpr (Format::kBits == 4) {
        scales_.read({scales.first + row * scales.pitch, rows, scales.columns, scales.pitch},
                     kUbBlock);
        AscendC::Gather(factors_, scales_.values(), scale_offsets_, 0, count);
        vector_barrier();
        AscendC::Mul(values_, values_, factors_, count);
        vector_barrier();
      }
      const AscendC::LocalTensor<bfloat16_t> wide = out_.AllocTensor<bfloat16_t>();
      convert(wide, values_, count);
      send(out_, slot[row * kSide], wide, count);
    }
    slots_.mark_filled<PIPE_MTE3>();
  }

  __aicore__ inline void close() { slots_.close<PIPE_MTE3>(); }

 private:
  static constexpr uint32_t kRows = 16;  // At a time.
  static constexpr uint32_t kCount = kRows * kSide;

  const ChannelMemory& memory_;
  ScaleTable<uint8_t, kRows * kUbBlock> scales_;
  AscendC::LocalTensor<half> spare_;
  AscendC::LocalTensor<float> values_, factors_;
  AscendC::LocalTensor<uint32_t> scale_offsets_;  // Where each element's scale is in scales_.
  InQueue in_;
  OutQueue out_;
  Slots<2, kOperandSlots> slots_;
};

}  // namespace stoker
