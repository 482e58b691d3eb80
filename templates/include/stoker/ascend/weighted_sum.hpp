#pragma once

#include <kernel_operator.h>

#include <stoker/ascend/rows.hpp>

namespace stoker {

// Adds up rows of GM, each times a weight, in float. One row is loaded while the one before it is
// added. A sum has up to kTile elements.
template <typename T, uint32_t kTile>
class WeightedSum {
 public:
  __aicore__ inline explicit WeightedSum(AscendC::TPipe& pipe) {
    pipe.InitBuffer(in_, 2, kTile * sizeof(T));
    pipe.InitBuffer(out_, 2, kTile * sizeof(T));
    if constexpr (sizeof(T) != sizeof(float)) {
      widened_ = local_tensor<float>(pipe, kTile);
      spare_ = local_tensor<float>(pipe, kTile);
    }
  }

  __aicore__ inline void start(uint32_t count) {
    count_ = count;
    result_ = out_.AllocTensor<T>();
    AscendC::Duplicate(floats_for(result_, spare_), 0.0F, count_);
    vector_barrier();
  }

  __aicore__ inline void add(const AscendC::GlobalTensor<T>& row, float weight) {
    fetch(in_, row, count_);
    AscendC::LocalTensor<T> tile = in_.DeQue<T>();
    AscendC::Axpy(floats_for(result_, spare_), as_floats(tile, widened_, count_), weight, count_);
    vector_barrier();
    in_.FreeTensor(tile);
  }

  __aicore__ inline void finish(const AscendC::GlobalTensor<T>& to) {
    settle(result_, spare_, count_);
    send(out_, to, result_, count_);
  }

 private:
  uint32_t count_ = 0;
  InQueue in_;
  OutQueue out_;
  AscendC::LocalTensor<T> result_;
  AscendC::LocalTensor<float> widened_, spare_;
};

}  // namespace stoker
