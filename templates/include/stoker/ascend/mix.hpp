#pragma once

// What a cube core and its two vector cores share in a __mix__(1, 2) kernel: flags, and the place
// of a product's sums. All three cores make these objects in one order, and before any other buffer
// in UB, so that they agree on the addresses.

#include <kernel_operator.h>

#include <stoker/ascend/cube.hpp>
#include <stoker/ascend/rows.hpp>

namespace stoker::mix {

constexpr uint8_t kCubeAndVectors = 2;  // The mode of the cross-core flags.

// Once kPipe has done what it has been given, lets one wait() of the other kind of core pass. The
// cube core's wait needs the signals of both vector cores.
template <pipe_t kPipe>
__aicore__ inline void signal(uint16_t flag) {
  AscendC::CrossCoreSetFlag<kCubeAndVectors, kPipe>(flag);
}

// It holds kPipe on the 950, and all later work on the 910B.
template <pipe_t kPipe>
__aicore__ inline void wait(uint16_t flag) {
  AscendC::CrossCoreWaitFlag<kCubeAndVectors, kPipe>(flag);
}

// Hands out this block's `floats` of a workspace. Only the 910B needs one, so it may be null on the
// 950, where nothing may be taken.
class Workspace {
 public:
  __aicore__ inline Workspace(__gm__ float* all, uint32_t floats)
      : next_(cube::kHasDirectPaths ? all : all + get_block_idx() * floats) {}

  template <typename T>
  __aicore__ inline AscendC::GlobalTensor<T> take(uint32_t count) {
    __gm__ T* start = reinterpret_cast<__gm__ T*>(next_);
    next_ += divide_up(count * sizeof(T), sizeof(float));
    return global_tensor(start, count);
  }

 private:
  __gm__ float* next_;
};

// The rows of a matrix that fall to this vector core.
struct Half {
  __aicore__ inline explicit Half(uint32_t all)
      : first(AscendC::GetSubBlockIdx() * cube::padded(all) / 2),
        rows(first < all ? at_most(cube::padded(all) / 2, all - first) : 0) {}

  uint32_t first, rows;
};

// Room for a product's sums on their way to the vector cores: in their UBs on the 950, and in the
// workspace on the 910B. The caller orders writes and reads with flags.
class Sums {
 public:
#if __NPU_ARCH__ == 2201
  using Tensor = AscendC::GlobalTensor<float>;
#else
  using Tensor = AscendC::LocalTensor<float>;
#endif

  // Both sizes are multiples of 16.
  __aicore__ inline Sums([[maybe_unused]] AscendC::TPipe& pipe,
                         [[maybe_unused]] Workspace& workspace, uint32_t rows, uint32_t pitch)
      : pitch_(pitch) {
#if __NPU_ARCH__ == 2201
    data_ = workspace.take<float>(rows * pitch);
#else
    data_ = local_tensor<float>(pipe, rows / 2 * pitch);
#endif
  }

  // On the cube core, from L0C. It runs on FIX.
  __aicore__ inline void write(const AscendC::LocalTensor<float>& sums, uint32_t m, uint32_t n,
                               uint32_t first_column = 0) const {
#if __NPU_ARCH__ == 2201
    cube::store(data_[first_column], sums, m, n, pitch_);
#else
    cube::send_halves(data_[first_column], sums, m, n, pitch_);
#endif
  }

  // On a vector core, with its half of the m rows that were written.
  __aicore__ inline Tensor rows_of(const Half& own) const {
    return data_[cube::kHasDirectPaths ? 0 : own.first * pitch_];
  }

 private:
  Tensor data_;
  uint32_t pitch_;
};

}  // namespace stoker::mix
