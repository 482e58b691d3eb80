#pragma once

// The matrix instructions of a warp, behind <stoker/mma.cuh>. Each call is one wait.

#include "../cuda_bf16.h"

namespace stoker_host {

struct MatrixLoad : Lane {
  const void* row;
  unsigned* registers;
};

template <int kCount, bool kTranspose>
STOKER_HOST_UNCHECKED void combine_matrix_load(Lane* const* lanes, unsigned mask) {
  if (mask != ~0U) fail({"ldmatrix needs all 32 lanes of a warp", nullptr, 0});
  const auto load = [&](int lane) -> MatrixLoad& { return *static_cast<MatrixLoad*>(lanes[lane]); };
  for (int matrix = 0; matrix < kCount; ++matrix) {
    unsigned short elements[8][8];
    for (int row = 0; row < 8; ++row) {
      const MatrixLoad& source = load(8 * matrix + row);
      if (reinterpret_cast<size_t>(source.row) % 16 != 0) {
        fail("ldmatrix: misaligned address", source.site.file, source.site.line);
      }
      __builtin_memcpy(elements[row], source.row, 16);
    }
    for (int lane = 0; lane < warpSize; ++lane) {
      const int row = lane / 4;
      const int column = lane % 4 * 2;
      const unsigned low = kTranspose ? elements[column][row] : elements[row][column];
      const unsigned high = kTranspose ? elements[column + 1][row] : elements[row][column + 1];
      load(lane).registers[matrix] = high << 16 | low;
    }
  }
}

template <int kCount, bool kTranspose>
STOKER_HOST_INLINE void load_matrices(unsigned* registers, const void* row,
                                      STOKER_HOST_SITE("ldmatrix")) {
  MatrixLoad own{{site, ~0U, combine_matrix_load<kCount, kTranspose>}, row, registers};
  block->meet(block, &own);
}

// Each lane gives one row's address, and two neighbouring elements of each of the four matrices.
STOKER_HOST_UNCHECKED inline void combine_matrix_store(Lane* const* lanes, unsigned mask) {
  if (mask != ~0U) fail({"stmatrix needs all 32 lanes of a warp", nullptr, 0});
  for (int row = 0; row < warpSize; ++row) {
    const MatrixLoad& target = *static_cast<MatrixLoad*>(lanes[row]);
    if (reinterpret_cast<size_t>(target.row) % 16 != 0) {
      fail("stmatrix: misaligned address", target.site.file, target.site.line);
    }
    for (int pair = 0; pair < 4; ++pair) {
      static_cast<unsigned*>(const_cast<void*>(target.row))[pair] =
          static_cast<MatrixLoad*>(lanes[row % 8 * 4 + pair])->registers[row / 8];
    }
  }
}

STOKER_HOST_INLINE void store_matrices(void* row, const unsigned* registers,
                                       STOKER_HOST_SITE("stmatrix")) {
  shared_offset(row, 16, "stmatrix: the address is outside dynamic shared memory", site);
  MatrixLoad own{{site, ~0U, combine_matrix_store}, row, const_cast<unsigned*>(registers)};
  block->meet(block, &own);
}

struct MatrixProducts : Lane {
  float* d;
  const unsigned* a;
  const unsigned* b;
};

template <typename T, int kM, int kN>
STOKER_HOST_UNCHECKED void combine_matrix_products(Lane* const* lanes, unsigned mask) {
  if (mask != ~0U) fail({"mma needs all 32 lanes of a warp", nullptr, 0});
  using Four = float __attribute__((vector_size(16)));
  constexpr Format kFormat = __is_same(T, __half) ? kF16 : kBF16;
  const auto of = [&](int lane) -> MatrixProducts& {
    return *static_cast<MatrixProducts*>(lanes[lane]);
  };
  const auto element = [&](unsigned pair, int k) {
    return decode(kFormat, pair >> k % 2 * 16 & 0xffff);
  };

  Four b[kN][16][2];
  for (int j = 0; j < kN; ++j) {
    for (int column = 0; column < 8; ++column) {
      for (int k = 0; k < 16; ++k) {
        b[j][k][column / 4][column % 4] = element(of(4 * column + k % 8 / 2).b[2 * j + k / 8], k);
      }
    }
  }
  for (int i = 0; i < kM; ++i) {
    for (int row = 0; row < 16; ++row) {
      const int first_lane = row % 8 * 4;
      float a[16];
      for (int k = 0; k < 16; ++k) {
        a[k] = element(of(first_lane + k % 8 / 2).a[4 * i + k / 8 * 2 + row / 8], k);
      }
      for (int j = 0; j < kN; ++j) {
        Four sums[2] = {};
        for (int k = 0; k < 16; ++k) {
          sums[0] += a[k] * b[j][k][0];
          sums[1] += a[k] * b[j][k][1];
        }
        for (int pair = 0; pair < 4; ++pair) {
          float* d = of(first_lane + pair).d + 4 * (i * kN + j) + row / 8 * 2;
          d[0] += sums[pair / 2][pair % 2 * 2];
          d[1] += sums[pair / 2][pair % 2 * 2 + 1];
        }
      }
    }
  }
}

template <typename T, int kM, int kN>
STOKER_HOST_INLINE void multiply_matrices(float* d, const unsigned* a, const unsigned* b,
                                          STOKER_HOST_SITE("mma")) {
  MatrixProducts own{{site, ~0U, combine_matrix_products<T, kM, kN>}, d, a, b};
  block->meet(block, &own);
}

}  // namespace stoker_host
