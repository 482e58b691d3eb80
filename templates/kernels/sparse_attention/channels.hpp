#pragma once

// How a cube core and its two vector cores pass matrices: on the 950 from UB to L1 and from L0C to
// UB, and on the 910B through the workspace. A channel says only that a matrix has arrived. That
// the last one has been used must follow from the order of the work.

#include <kernel_operator.h>

#include <stoker/ascend/cube.hpp>
#include <stoker/ascend/mix.hpp>
#include <stoker/ascend/rows.hpp>

namespace stoker {

// Hands out flags, L1 and one block's part of the workspace. All three cores ask in one order.
class ChannelSpace {
 public:
  __aicore__ inline explicit ChannelSpace(__gm__ float* workspace)
      : workspace_(workspace, kWorkspaceFloats) {}

  __aicore__ inline uint16_t flag() { return flags_++; }

  __aicore__ inline cube::Matrix<bfloat16_t> matrix(uint32_t rows, uint32_t columns) {
    const AscendC::LocalTensor<bfloat16_t> data(AscendC::TPosition::A1, l1_bytes_, rows * columns);
    l1_bytes_ += rows * columns * sizeof(bfloat16_t);
    return {data, rows};
  }

  __aicore__ inline mix::Workspace& workspace() { return workspace_; }

 private:
  // For each block, at the largest sizes. The template repeats this number.
  static constexpr uint32_t kWorkspaceFloats = 118784;

  mix::Workspace workspace_;
  uint32_t l1_bytes_ = 0;
  uint16_t flags_ = 0;
};

// An operand, of which each vector core writes some rows.
class ToCube {
 public:
  static constexpr uint32_t kStrip = cube::kColumns<bfloat16_t>;

  // What write() needs of each of its queue's buffers.
  __aicore__ static constexpr uint32_t buffer_bytes(uint32_t rows, uint32_t columns) {
    return (rows + 1) * columns * sizeof(bfloat16_t);
  }

  __aicore__ inline ToCube(ChannelSpace& space, uint32_t rows, uint32_t columns)
      : matrix_(space.matrix(rows, columns)), strips_(columns / kStrip), flag_(space.flag()) {
    if constexpr (!cube::kHasDirectPaths)
      mirror_ = space.workspace().take<bfloat16_t>(rows * columns);
  }

  // From dense rows in UB, which the vector unit cuts into the strips of the Nz layout.
  __aicore__ inline void write(OutQueue& queue, const AscendC::LocalTensor<bfloat16_t>& from,
                               uint32_t first_row, uint32_t rows) const {
    const uint32_t height = rows + 1;  // An odd one spreads a repeat over the banks.
    AscendC::LocalTensor<bfloat16_t> strips = queue.AllocTensor<bfloat16_t>();
    for (uint32_t strip = 0; strip < strips_; strip += 8) {
      const uint64_t lanes = at_most(8, strips_ - strip) * kStrip;
      AscendC::Copy(strips[strip * height * kStrip], from[strip * kStrip], lanes, rows,
                    AscendC::CopyRepeatParams(height, 1, 1, strips_));
    }
    vector_barrier();
    queue.EnQue(strips);
    strips = queue.DeQue<bfloat16_t>();
    const AscendC::DataCopyParams pieces(strips_, rows, 1, matrix_.height - rows);
    if constexpr (cube::kHasDirectPaths) {
      AscendC::DataCopy(matrix_.data[first_row * kStrip], strips, pieces);
    } else {
      AscendC::DataCopy(mirror_[first_row * kStrip], strips, pieces);
    }
    queue.FreeTensor(strips);
  }

  __aicore__ inline void send() const { mix::signal<PIPE_MTE3>(flag_); }

  // On the cube core.
  __aicore__ inline void receive(uint32_t rows) const {
    mix::wait<PIPE_MTE1>(flag_);
    if constexpr (!cube::kHasDirectPaths) {
      const uint32_t gap = matrix_.height - rows;
      AscendC::DataCopy(matrix_.data, mirror_, AscendC::DataCopyParams(strips_, rows, gap, gap));
      hand_over<AscendC::HardEvent::MTE2_MTE1>();
    }
  }

  __aicore__ inline const cube::Matrix<bfloat16_t>& matrix() const { return matrix_; }

 private:
  cube::Matrix<bfloat16_t> matrix_;
  AscendC::GlobalTensor<bfloat16_t> mirror_;
  uint32_t strips_;
  uint16_t flag_;
};

// A product, of which each vector core gets half of the rows.
class FromCube {
 public:
  __aicore__ inline FromCube(AscendC::TPipe& pipe, ChannelSpace& space, uint32_t rows,
                             uint32_t columns)
      : sums_(pipe, space.workspace(), rows, columns), rows_(rows), flag_(space.flag()) {}

  __aicore__ inline void write(const AscendC::LocalTensor<float>& sums, uint32_t first_column,
                               uint32_t columns) const {
    sums_.write(sums, rows_, columns, first_column);
  }

  __aicore__ inline void send() const { mix::signal<PIPE_FIX>(flag_); }

  // On a vector core.
  __aicore__ inline mix::Sums::Tensor receive() const {
    mix::wait<PIPE_V>(flag_);
    return sums_.rows_of(mix::Half(rows_));
  }

 private:
  mix::Sums sums_;
  uint32_t rows_;
  uint16_t flag_;
};

}  // namespace stoker
