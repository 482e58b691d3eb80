#pragma once

#include <kernel_operator.h>

constexpr uint32_t kFractal = 16;  // The side of a fractal of 16-bit elements.
constexpr uint32_t kTileM = 128;
constexpr uint32_t kTileN = 128;
constexpr uint32_t kTileK = 128;

__aicore__ constexpr uint16_t at_most(uint32_t limit, uint32_t value) {
  return static_cast<uint16_t>(value < limit ? value : limit);
}

// A part of the result. They are numbered row by row.
template <uint32_t kN>
struct Tile {
  static constexpr uint32_t kAcross = (kN + kTileN - 1) / kTileN;

  __aicore__ static inline uint32_t count(uint32_t m) {
    return (m + kTileM - 1) / kTileM * kAcross;
  }

  __aicore__ inline Tile(uint32_t number, uint32_t m)
      : row(number / kAcross * kTileM),
        column(number % kAcross * kTileN),
        rows(at_most(kTileM, m - row)),
        columns(at_most(kTileN, kN - column)),
        padded_rows((rows + kFractal - 1) / kFractal * kFractal) {}

  uint64_t row, column;
  uint16_t rows, columns;
  uint16_t padded_rows;  // Whole fractals. One row alone would turn on Mmad's GEMV mode.
};

// Multiplies row-major A[m, kK] by B[kK, kN] on a cube core, a tile at a time. Every stage from GM
// through L1 and L0 to L0C has two buffers, so the pipes overlap.
template <typename T, uint32_t kN, uint32_t kK>
class TileProduct {
 public:
  __aicore__ inline TileProduct(AscendC::TPipe& pipe, __gm__ T* a, __gm__ T* b, uint32_t m) {
    a_.SetGlobalBuffer(a, uint64_t{m} * kK);
    b_.SetGlobalBuffer(b, uint64_t{kK} * kN);
    pipe.InitBuffer(a1_, 2, kTileM * kTileK * sizeof(T));
    pipe.InitBuffer(b1_, 2, kTileK * kTileN * sizeof(T));
    pipe.InitBuffer(a2_, 2, kTileM * kTileK * sizeof(T));
    pipe.InitBuffer(b2_, 2, kTileK * kTileN * sizeof(T));
    pipe.InitBuffer(sums_, 2, kTileM * kTileN * sizeof(float));
  }

  // The tile in L0C, ready for Fixpipe. Give it back with release().
  __aicore__ inline AscendC::LocalTensor<float> multiply(const Tile<kN>& tile) {
    const AscendC::LocalTensor<float> sums = sums_.template AllocTensor<float>();
    for (uint64_t k = 0; k < kK; k += kTileK) {
      const uint16_t depth = at_most(kTileK, kK - k);
      stage(a1_, a_[tile.row * kK + k], tile.rows, tile.padded_rows, depth, kK);
      stage(b1_, b_[k * kN + tile.column], depth, depth, tile.columns, kN);
      AscendC::LocalTensor<T> a = load(a2_, a1_, tile.padded_rows, depth, false);
      AscendC::LocalTensor<T> b = load(b2_, b1_, depth, tile.columns, true);
      AscendC::Mmad(sums, a, b,
                    AscendC::MmadParams(tile.padded_rows, tile.columns, depth, 0, false, k == 0));
      // A small product ends too soon for the next one to find its sums.
      if (tile.padded_rows * tile.columns < 10 * kFractal * kFractal)
        AscendC::PipeBarrier<PIPE_M>();
      a2_.FreeTensor(a);
      b2_.FreeTensor(b);
    }
    sums_.EnQue(sums);
    return sums_.template DeQue<float>();
  }

  __aicore__ inline void release(AscendC::LocalTensor<float>& sums) { sums_.FreeTensor(sums); }

 private:
  // From rows in GM to the Nz layout in L1.
  template <typename Queue>
  __aicore__ static inline void stage(Queue& l1, const AscendC::GlobalTensor<T>& from,
                                      uint16_t rows, uint16_t padded_rows, uint16_t columns,
                                      uint16_t pitch) {
    const AscendC::LocalTensor<T> to = l1.template AllocTensor<T>();
    AscendC::DataCopy(to, from,
                      AscendC::Nd2NzParams(1, rows, columns, 0, pitch, padded_rows, 1, 0));
    l1.EnQue(to);
  }

  // From L1 to L0. B goes to Zn on both chips. A goes to Zz on the 910B, and stays Nz on the 950.
  template <typename To, typename From>
  __aicore__ static inline AscendC::LocalTensor<T> load(To& l0, From& l1, uint16_t rows,
                                                        uint16_t columns, bool transpose) {
    AscendC::LocalTensor<T> from = l1.template DeQue<T>();
    const AscendC::LocalTensor<T> to = l0.template AllocTensor<T>();
    const uint16_t down = rows / kFractal;
    const uint16_t across = columns / kFractal;
#if __NPU_ARCH__ == 2201
    for (uint32_t i = 0; i < down; ++i) {
      AscendC::LoadData(to[i * kFractal * columns], from[i * kFractal * kFractal],
                        AscendC::LoadData2DParams(0, across, down, 0, 0, transpose, 0));
    }
#else
    AscendC::LoadData(to, from,
                      AscendC::LoadData2DParamsV2(0, 0, down, across, down,
                                                  transpose ? across : down, transpose, 0));
#endif
    l1.FreeTensor(from);
    l0.EnQue(to);
    return l0.template DeQue<T>();
  }

  AscendC::GlobalTensor<T> a_, b_;
  AscendC::TQue<AscendC::TPosition::A1, 1> a1_;
  AscendC::TQue<AscendC::TPosition::B1, 1> b1_;
  AscendC::TQue<AscendC::TPosition::A2, 1> a2_;
  AscendC::TQue<AscendC::TPosition::B2, 1> b2_;
  AscendC::TQue<AscendC::TPosition::CO1, 1> sums_;
};
