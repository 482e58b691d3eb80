#pragma once

// What passes between a cube core and its two vector cores in a mix kernel: sums one way, and
// widened operands the other. Those are FP4, and e4m3 on the 910B, which cannot multiply it.
//
// Each channel has an end for either kind of core. All three cores make the same calls in the same
// order, whether or not a vector core has rows to work on.

#include <stoker/ascend/cube.hpp>
#include <stoker/ascend/mix.hpp>
#include <stoker/ascend/narrow.hpp>
#include <stoker/ascend/rows.hpp>

namespace stoker {

constexpr uint32_t kSide = 128;  // Of the largest matrix that passes.
constexpr uint32_t kSquare = kSide * kSide;

// Slots that one side fills and the other empties, in turn. Two cross-core flags count them.
template <uint16_t kFilled, uint32_t kCount>
class Slots {
 public:
  template <pipe_t kPipe>
  __aicore__ inline uint32_t wait_for_empty() {
    if (turn_ >= kCount) mix::wait<kPipe>(kEmptied);
    return turn_++ % kCount;
  }
  template <pipe_t kPipe>
  __aicore__ inline void mark_filled() {
    mix::signal<kPipe>(kFilled);
  }
  template <pipe_t kPipe>
  __aicore__ inline uint32_t wait_for_filled() {
    mix::wait<kPipe>(kFilled);
    return turn_++ % kCount;
  }
  template <pipe_t kPipe>
  __aicore__ inline void mark_emptied() {
    mix::signal<kPipe>(kEmptied);
  }
  // For the side that fills. A flag that stayed set would be seen by the next kernel.
  template <pipe_t kPipe>
  __aicore__ inline void close() {
    for (uint32_t i = 0; i < at_most(kCount, turn_); ++i) {
      mix::wait<kPipe>(kEmptied);
    }
  }

 private:
  static constexpr uint16_t kEmptied = kFilled + 1;

  uint64_t turn_ = 0;
};

constexpr uint32_t kSumSlots = 2;
constexpr uint32_t kOperandSlots = 4;  // Both operands of this product and of the next.

// Where the slots are. Both kinds of core make it first, so they agree on addresses in UB.
struct ChannelMemory {
  // Of the workspace, for each block. The templates repeat this number.
  static constexpr uint32_t kFloats = kSumSlots * kSquare + kOperandSlots * kSquare / 2;

  // `all` may be null on the 950 if no operand is widened.
  __aicore__ inline ChannelMemory(AscendC::TPipe& pipe, __gm__ float* all)
      : all(all),
        workspace(all, kFloats),
        sums{mix::Sums(pipe, workspace, kSide, kSide), mix::Sums(pipe, workspace, kSide, kSide)} {}

  // The operands' slots follow those of the sums, and hold 16-bit elements.
  template <typename Wide>
  __aicore__ inline AscendC::GlobalTensor<Wide> operand_slot(uint32_t slot) const {
    __gm__ float* first = all + get_block_idx() * kFloats + kSumSlots * kSquare;
    return global_tensor(reinterpret_cast<__gm__ Wide*>(first) + slot * kSquare, kSquare);
  }

  __gm__ float* all;
  mix::Workspace workspace;
  mix::Sums sums[kSumSlots];
};

// Multiplies matrices in L1 and sends the sums: straight to UB on the 950, else by way of GM.
class SumSender {
 public:
  __aicore__ inline SumSender(AscendC::TPipe& pipe, const ChannelMemory& memory)
      : memory_(memory), multiplier_(pipe) {
    pipe.InitBuffer(sums_, 2, kSquare * sizeof(float));
  }

  template <typename T>
  __aicore__ inline void send_product(const cube::Matrix<T>& a, const cube::Matrix<T>& b,
                                      uint32_t m, uint32_t n, uint32_t k) {
    AscendC::LocalTensor<float> sums = sums_.AllocTensor<float>();
    multiplier_.multiply(sums, a, b, m, n, k, false);
    sums_.EnQue(sums);
    sums = sums_.DeQue<float>();
    memory_.sums[slots_.wait_for_empty<PIPE_FIX>()].write(sums, m, n);
    slots_.mark_filled<PIPE_FIX>();
    sums_.FreeTensor(sums);
  }

  __aicore__ inline void close() { slots_.close<PIPE_FIX>(); }

 private:
  const ChannelMemory& memory_;
  cube::Multiplier multiplier_;
  AscendC::TQue<AscendC::TPosition::CO1, 1> sums_;
  Slots<0, kSumSlots> slots_;
};

class SumReceiver {
 public:
  __aicore__ inline SumReceiver(AscendC::TPipe& pipe, const ChannelMemory& memory)
      : memory_(memory) {
    if constexpr (!cube::kHasDirectPaths) pipe.InitBuffer(in_, 1, kSquare / 2 * sizeof(float));
  }

  // This core's rows of the next product, kSide apart, until release(). Past the product's columns
  // they hold anything.
  __aicore__ inline AscendC::LocalTensor<float> receive(const mix::Half& own) {
#if __NPU_ARCH__ == 2201
    const uint32_t slot = slots_.wait_for_filled<PIPE_MTE2>();
    const AscendC::LocalTensor<float> sums = in_.AllocTensor<float>();
    if (own.rows > 0) AscendC::DataCopy(sums, memory_.sums[slot].rows_of(own), own.rows * kSide);
    slots_.mark_emptied<PIPE_MTE2>();
    in_.EnQue(sums);
    return in_.DeQue<float>();
#else
    return memory_.sums[slots_.wait_for_filled<PIPE_V>()].rows_of(own);
#endif
  }

  __aicore__ inline void release(AscendC::LocalTensor<float>& sums) {
    if constexpr (cube::kHasDirectPaths) {
      slots_.mark_emptied<PIPE_V>();
    } else {
      in_.FreeTensor(sums);
    }
  }

 private:
  const ChannelMemory& memory_;
  AscendC::TQue<AscendC::TPosition::VECIN, 1> in_;
  Slots<0, kSumSlots> slots_;
};

// Kernels take e4m3 as bytes, because the 910B has no type for it.
template <typename T>
constexpr bool kIsWidened = sizeof(T) == 1 && __NPU_ARCH__ == 2201;

#if __NPU_ARCH__ == 2201
using E4m3Operand = half;
#else
using E4m3Operand = fp8_e4m3fn_t;
#endif
template <typename T>
using Operand = typename AscendC::Conditional<sizeof(T) == 1, E4m3Operand, T>::type;

// Part of a matrix in GM.
template <typename T>
struct Block {
  __gm__ T* first;
  uint32_t rows, columns, pitch;

  template <typename As = T>
  __aicore__ inline AscendC::GlobalTensor<As> tensor() const {
    return global_tensor(reinterpret_cast<__gm__ As*>(first), uint64_t{rows - 1} * pitch + columns);
  }
};

// Brings a block to L1: from where it is, or as the vector cores have widened it.
template <typename T, typename Wide = Operand<T>>
class OperandReceiver {
 public:
  __aicore__ inline explicit OperandReceiver(const ChannelMemory& memory) : memory_(memory) {}

  __aicore__ inline void stage(const cube::Matrix<Wide>& to, const Block<T>& block) {
    if constexpr (sizeof(Wide) > sizeof(T)) {
      const uint32_t slot = slots_.template wait_for_filled<PIPE_MTE2>();
      cube::stage(to, memory_.template operand_slot<Wide>(slot), block.rows, block.columns, kSide);
      slots_.template mark_emptied<PIPE_MTE2>();
    } else {
      cube::stage(to, block.template tensor<Wide>(), block.rows, block.columns, block.pitch);
    }
  }

 private:
  const ChannelMemory& memory_;
  Slots<2, kOperandSlots> slots_;
};

// It does nothing where the cube core takes T as it is.
template <typename T>
class OperandSender {
 public:
  __aicore__ inline OperandSender(AscendC::TPipe& pipe, const ChannelMemory& memory)
      : memory_(memory) {
    if constexpr (kIsWidened<T>) {
      pipe.InitBuffer(in_, 2, kRows * kSide);
      pipe.InitBuffer(out_, 2, kRows * kSide * sizeof(half));
      spare_ = local_tensor<half>(pipe, kRows * kSide);
    }
  }

  __aicore__ inline void send_widened(const Block<T>& block) {
    if constexpr (kIsWidened<T>) {
      const uint32_t slot = slots_.template wait_for_empty<PIPE_MTE3>();
      const mix::Half own(block.rows);
      for (uint32_t done = 0; done < own.rows; done += kRows) {
        const uint64_t row = own.first + done;
        const uint32_t rows = at_most(kRows, own.rows - done);
        fetch(in_, block.tensor()[row * block.pitch],
              Rectangle{rows, block.columns, block.pitch, kSide});
        AscendC::LocalTensor<uint8_t> codes = in_.template DeQue<uint8_t>();
        const AscendC::LocalTensor<half> wide = out_.template AllocTensor<half>();
        decode<E4M3>(wide, codes, spare_, rows * kSide);
        in_.FreeTensor(codes);
        send(out_, memory_.template operand_slot<half>(slot)[row * kSide], wide, rows * kSide);
      }
      slots_.template mark_filled<PIPE_MTE3>();
    }
  }

  __aicore__ inline void close() { slots_.template close<PIPE_MTE3>(); }

 private:
  static constexpr uint32_t kRows = 32;  // At a time.

  const ChannelMemory& memory_;
  InQueue in_;
  OutQueue out_;
  AscendC::LocalTensor<half> spare_;
  Slots<2, kOperandSlots> slots_;
};

}  // namespace stoker
