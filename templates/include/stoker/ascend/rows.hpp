#pragma once

// What kernels on the vector cores share: moving ragged tiles between GM and UB, going to and from
// float, and dividing work among the cores. It needs a TPipe.

#include <kernel_operator.h>

namespace stoker {

constexpr uint32_t kUbBlock = 32;       // Bytes to which a tensor in UB is aligned.
constexpr uint32_t kBlockFloats = 8;    // In one such block.
constexpr uint32_t kRepeatFloats = 64;  // In one step of the vector unit.

// Double buffers, where each is given two by InitBuffer.
using InQueue = AscendC::TQue<AscendC::TPosition::VECIN, 2>;
using OutQueue = AscendC::TQue<AscendC::TPosition::VECOUT, 1>;

template <typename T>
__aicore__ constexpr T divide_up(T count, uint32_t unit) {
  return (count + unit - 1) / unit;
}

template <typename T>
__aicore__ constexpr T align_up(T count, uint32_t unit) {
  return divide_up(count, unit) * unit;
}

// The size of the tile that starts `left` before the end.
__aicore__ constexpr uint32_t at_most(uint32_t limit, uint64_t left) {
  return left < limit ? static_cast<uint32_t>(left) : limit;
}

template <typename T>
__aicore__ inline AscendC::GlobalTensor<T> global_tensor(__gm__ T* address, uint64_t count) {
  AscendC::GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer(address, count);
  return tensor;
}

// A new buffer in UB, which no queue orders.
template <typename T>
__aicore__ inline AscendC::LocalTensor<T> local_tensor(AscendC::TPipe& pipe, uint32_t count) {
  AscendC::TBuf<AscendC::TPosition::VECCALC> buffer;
  pipe.InitBuffer(buffer, align_up<uint32_t>(count * sizeof(T), kUbBlock));
  return buffer.template Get<T>();
}

// Goes between two vector instructions of which one writes what the other uses.
__aicore__ inline void vector_barrier() { AscendC::PipeBarrier<PIPE_V>(); }

// Makes the event's second pipe wait for all that its first has been given.
template <AscendC::HardEvent kEvent>
__aicore__ inline void hand_over() {
  const AscendC::TEventID id = GetTPipePtr()->FetchEventID(kEvent);
  AscendC::SetFlag<kEvent>(id);
  AscendC::WaitFlag<kEvent>(id);
}

// An element that the vector unit has written, which may then overwrite it.
template <typename T>
__aicore__ inline T read_scalar(const AscendC::LocalTensor<T>& tensor, uint32_t index = 0) {
  hand_over<AscendC::HardEvent::V_S>();
  const T value = tensor.GetValue(index);
  hand_over<AscendC::HardEvent::S_V>();
  return value;
}

// Gives each of `count` values a whole block, which is how an instruction takes one for each row.
// Both tensors have room for a multiple of 8 values. It ends with a barrier.
__aicore__ inline void spread(const AscendC::LocalTensor<float>& blocks,
                              const AscendC::LocalTensor<float>& values, uint32_t count) {
  AscendC::Brcb(blocks, values, static_cast<uint8_t>(divide_up(count, kBlockFloats)),
                AscendC::BrcbRepeatParams(1, 8));
  vector_barrier();
}

// Up to 4,095 rows of `cols` elements, and the elements from one row's start to the next's. In UB
// that is a whole number of blocks.
struct Rectangle {
  uint32_t rows;
  uint32_t cols;
  uint32_t gm_pitch;
  uint32_t ub_pitch;
};

// GM needs no alignment. The rest of each row's last block in UB is overwritten, with anything.
template <typename T>
__aicore__ inline void load(const AscendC::LocalTensor<T>& to, const AscendC::GlobalTensor<T>& from,
                            const Rectangle& shape) {
  constexpr uint32_t kSize = sizeof(T);
  const AscendC::DataCopyExtParams pieces{static_cast<uint16_t>(shape.rows), shape.cols * kSize,
                                          (shape.gm_pitch - shape.cols) * kSize,
                                          (shape.ub_pitch - shape.cols) * kSize / kUbBlock, 0};
  AscendC::DataCopyPad(to, from, pieces, AscendC::DataCopyPadExtParams<T>());
}

template <typename T>
__aicore__ inline void store(const AscendC::GlobalTensor<T>& to,
                             const AscendC::LocalTensor<T>& from, const Rectangle& shape) {
  constexpr uint32_t kSize = sizeof(T);
  const AscendC::DataCopyExtParams pieces{static_cast<uint16_t>(shape.rows), shape.cols * kSize,
                                          (shape.ub_pitch - shape.cols) * kSize / kUbBlock,
                                          (shape.gm_pitch - shape.cols) * kSize, 0};
  AscendC::DataCopyPad(to, from, pieces);
}

// Unlike DataCopy, these keep what is past the last whole block.
template <typename T>
__aicore__ inline void load(const AscendC::LocalTensor<T>& to, const AscendC::GlobalTensor<T>& from,
                            uint32_t count) {
  load(to, from, Rectangle{1, count, count, count});
}

template <typename T>
__aicore__ inline void store(const AscendC::GlobalTensor<T>& to,
                             const AscendC::LocalTensor<T>& from, uint32_t count) {
  store(to, from, Rectangle{1, count, count, count});
}

// Starts a load into the queue's next buffer. `shape` is a count or a Rectangle.
template <typename T, typename Shape>
__aicore__ inline void fetch(InQueue& queue, const AscendC::GlobalTensor<T>& from,
                             const Shape& shape) {
  const AscendC::LocalTensor<T> tile = queue.AllocTensor<T>();
  load(tile, from, shape);
  queue.EnQue(tile);
}

// Stores a tensor from the queue's AllocTensor once the vector unit has written it, and frees it.
template <typename T, typename Shape>
__aicore__ inline void send(OutQueue& queue, const AscendC::GlobalTensor<T>& to,
                            const AscendC::LocalTensor<T>& tile, const Shape& shape) {
  queue.EnQue(tile);
  AscendC::LocalTensor<T> ready = queue.DeQue<T>();
  store(to, ready, shape);
  queue.FreeTensor(ready);
}

// Between float and half, bfloat16_t or float, rounding to nearest. It ends with a barrier.
template <typename To, typename From>
__aicore__ inline void convert(const AscendC::LocalTensor<To>& to,
                               const AscendC::LocalTensor<From>& from, uint32_t count) {
  if constexpr (sizeof(To) == sizeof(From)) {
    AscendC::Muls(to, from, 1.0F, count);
  } else if constexpr (sizeof(To) > sizeof(From)) {
    AscendC::Cast(to, from, AscendC::RoundMode::CAST_NONE, count);
  } else {
    AscendC::Cast(to, from, AscendC::RoundMode::CAST_RINT, count);
  }
  vector_barrier();
}

// The tile itself if it holds floats, and otherwise its values in `spare`.
template <typename T>
__aicore__ inline AscendC::LocalTensor<float> as_floats(const AscendC::LocalTensor<T>& tile,
                                                        const AscendC::LocalTensor<float>& spare,
                                                        uint32_t count) {
  if constexpr (sizeof(T) == sizeof(float)) {
    return tile;
  } else {
    convert(spare, tile, count);
    return spare;
  }
}

// Where the last instruction for a tile should write: the tile itself if it holds floats, and
// otherwise `spare`. settle() follows, and rounds what is there into the tile.
template <typename T>
__aicore__ inline AscendC::LocalTensor<float> floats_for(const AscendC::LocalTensor<T>& tile,
                                                         const AscendC::LocalTensor<float>& spare) {
  if constexpr (sizeof(T) == sizeof(float)) {
    return tile;
  } else {
    return spare;
  }
}

template <typename T>
__aicore__ inline void settle(const AscendC::LocalTensor<T>& tile,
                              const AscendC::LocalTensor<float>& spare, uint32_t count) {
  vector_barrier();
  if constexpr (sizeof(T) != sizeof(float)) convert(tile, spare, count);
}

// Cuts a matrix into tiles of up to `height` rows and `width` columns, numbered row by row.
struct Tiling {
  struct Tile {
    uint64_t row;
    uint64_t col;
    uint32_t rows;
    uint32_t cols;
  };

  __aicore__ inline uint64_t across() const { return divide_up(cols, width); }
  __aicore__ inline uint64_t count() const { return divide_up(rows, height) * across(); }
  __aicore__ inline Tile operator[](uint64_t index) const {
    const uint64_t row = index / across() * height;
    const uint64_t col = index % across() * width;
    return {row, col, at_most(height, rows - row), at_most(width, cols - col)};
  }

  uint64_t rows;
  uint64_t cols;
  uint32_t height;
  uint32_t width;
};

// Deals `count` tiles to the blocks in turn. Each one's worker.fetch_tile(i) comes before the
// worker.finish_tile(i) of the one before it, so that loading overlaps the arithmetic.
template <typename Worker>
__aicore__ inline void run_tiles(Worker& worker, uint64_t count) {
  const uint64_t first = AscendC::GetBlockIdx();
  const uint64_t step = AscendC::GetBlockNum();
  if (first < count) worker.fetch_tile(first);
  for (uint64_t tile = first; tile < count; tile += step) {
    if (tile + step < count) worker.fetch_tile(tile + step);
    worker.finish_tile(tile);
  }
}

}  // namespace stoker
