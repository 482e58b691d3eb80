#pragma once

// The product for many rows. Tiles of a and b pass through a ring of stages in shared memory, 128
// bytes of k at a time, which for e4m3 is what one scale covers.

#include "block_product.cuh"
#include "tile.cuh"

namespace stoker {

template <typename O, int kTileM, int kTileN, int kThreads, int kStages, bool kWgmma>
class TiledProduct {
 public:
  // `shared` holds each stage's tiles, and then with e4m3 a word of scales for each row.
  __device__ TiledProduct(const Tile<O>& tile, char* shared) : tile_(tile), shared_(shared) {}

  __device__ __forceinline__ void run() const {
    Sums sums = {};
    const bool aligned = tile_.has_aligned_rows();
    run_pipeline<kStages, kLag, kByWarpgroups>(
        (tile_.k + kDepth - 1) / kDepth, [&](int step, int stage) { load(step, stage, aligned); },
        [&](int /*step*/, int stage, const auto& refill) {
          if constexpr (O::kScaled) {
            add_scaled(sums, stage, refill);
          } else {
            product_.template multiply<kLag>(sums, a_of(stage), b_of(stage), true, refill);
          }
        });
    product_.finish(sums);
    __syncthreads();
    write(sums);
  }

 private:
  using T = typename O::T;
  using Out = typename O::Out;

  static constexpr int kDepth = kRowBytes / sizeof(T);
  static constexpr int kStageBytes = (kTileM + kTileN) * kRowBytes;
  static constexpr bool kByWarpgroups =
      kWgmma && kHasWgmma && !kSame<T, float> && !O::kFp4 && kThreads == 2 * kTileM;
  static constexpr int kLag = kByWarpgroups && !O::kScaled ? 1 : 0;

  // Warps that a narrow tile leaves over divide k.
  static constexpr int kWarps = kThreads / 32;
  static constexpr int kWarpsM = kByWarpgroups ? kWarps : kTileM >= 64 ? 2 : 1;
  static constexpr int kWarpsN = kWarps / kWarpsM < kTileN / 16 ? kWarps / kWarpsM : kTileN / 16;
  static constexpr int kWarpsK = kWarps / kWarpsM / kWarpsN;
  using Product = BlockProduct<T, kTileM, kTileN, kWarpsM, kWarpsN, kWarpsK, kByWarpgroups>;
  static constexpr int kM = Product::kM;
  static constexpr int kN = Product::kN;
  using Sums = float[kM][kN][4];

  __device__ char* a_of(int stage) const { return shared_ + stage * kStageBytes; }
  __device__ char* b_of(int stage) const { return a_of(stage) + kTileM * kRowBytes; }
  __device__ float* scales_of(int stage) const {
    return reinterpret_cast<float*>(a_of(kStages)) + stage * (kTileM + kTileN);
  }

  __device__ __forceinline__ void load(int step, int stage, bool aligned) const {
    copy_tile<kTileM, kThreads>(a_of(stage), tile_.a, tile_.of_a.row, tile_.rows, tile_.k,
                                step * kDepth, aligned);
    constexpr int kPerElement = O::kFp4 ? 2 : 1;
    copy_tile<kTileN, kThreads, 8 / kPerElement>(b_of(stage), tile_.b, tile_.b_pitch(),
                                                 tile_.columns, tile_.b_pitch(),
                                                 step * kDepth / kPerElement, aligned);
    if constexpr (O::kScaled) {
      constexpr int kRows = O::kScaleRows;
      float* scales = scales_of(stage);
      for_own<kTileM>(tile_.rows,
                      [&](int i) { copy_scale(scales + i, tile_.a_scale_row(i) + step); });
      for_own<(kTileN + kRows - 1) / kRows>((tile_.columns + kRows - 1) / kRows, [&](int i) {
        if constexpr (O::kFp4) {
          copy_fp4_scales(scales + kTileM + i, i, 4 * step);
        } else {
          copy_scale(scales + kTileM + i, tile_.b_scale_row(i) + step);
        }
      });
    }
  }

  // Divides `count` rows among the threads. The scales of the rows past them keep old values, which
  // affect only sums that are not stored.
  template <int kMost, typename Visit>
  __device__ __forceinline__ static void for_own(int count, Visit visit) {
#pragma unroll
    for (int first = 0; first < kMost; first += kThreads) {
      const int i = first + threadIdx.x;
      if (i < count) visit(i);
    }
  }

  __device__ __forceinline__ static void copy_scale(float* to, const typename O::Scale* from) {
    if constexpr (kSame<typename O::Scale, float>) {
      copy_async<4>(to, from);
    } else {
      *to = scale_value(*from);
    }
  }

  // The four e8m0 of a row from `first` on.
  __device__ __forceinline__ void copy_fp4_scales(void* to, int row, int first) const {
    const int count = tile_.b_scale_bytes();
    const char* from = tile_.b_scales + static_cast<size_t>(row) * count + first;
    if (count % 4 == 0 && aligned_for<uint32_t>(tile_.b_scales)) return copy_async<4>(to, from);
#pragma unroll 1
    for (int i = 0; i < 4; ++i) static_cast<char*>(to)[i] = first + i < count ? from[i] : 0;
  }

  // The stage's products are summed apart, in pieces that fit in 64 registers, and then scaled.
  template <typename Refill>
  __device__ __forceinline__ void add_scaled(Sums& sums, int stage, const Refill& refill) const {
    constexpr int kSome = kM * kN > 16 ? 16 / kM : kN;
    constexpr bool kByColumn = O::kScaleRows == 1 && !O::kFp4;
    const float* a_scales = scales_of(stage);
    const float* b_scales = a_scales + kTileM;
#pragma unroll
    for (int first = 0; first < kN; first += kSome) {
      float piece[kM][kSome][4];
      float row_scales[kM][2];
      const auto meanwhile = [&] {
        if (first == 0) refill();
        const float of_b =
            O::kScaleRows == 1 ? 1 : b_scales[(product_.warp_column + first * 8) / O::kScaleRows];
#pragma unroll
        for (int i = 0; i < 2 * kM; ++i) {
          row_scales[i / 2][i % 2] = a_scales[product_.row(i / 2, i % 2 * 2)] * of_b;
        }
      };
      const char* b = b_of(stage) + first * 8 * kRowBytes;
      if constexpr (O::kFp4) {
        meanwhile();
        product_.multiply_fp4(piece, a_of(stage), b,
                              reinterpret_cast<const uint8_t (*)[4]>(b_scales + first * 8));
      } else {
        product_.multiply(piece, a_of(stage), b, false, meanwhile);
      }
#pragma unroll
      for (int j = 0; j < kSome; ++j) {
#pragma unroll
        for (int at = 0; at < kM * 4; ++at) {
          const int i = at / 4;
          const int e = at % 4;
          const float of_b = kByColumn ? b_scales[product_.column(first + j, e)] : 1;
          sums[i][first + j][e] += piece[i][j][e] * (row_scales[i][e / 2] * of_b);
        }
      }
    }
  }

  // Through shared memory, where the parts of k meet and whole rows come together.
  __device__ __forceinline__ void write(const Sums& sums) const {
    constexpr int kPitch = kTileN + 8;  // Puts four rows in different banks.
    static_assert(kWarpsK * kTileM * kPitch * sizeof(float) <= kStages * kStageBytes);
    const auto place = [&](int part, int row, int column) {
      return reinterpret_cast<float*>(shared_) + (part * kTileM + row) * kPitch + column;
    };
#pragma unroll
    for (int at = 0; at < kM * kN * 2; ++at) {
      const int i = at / 2 / kN;
      const int j = at / 2 % kN;
      const int e = at % 2 * 2;
      store_pack(place(product_.part_of_k, product_.row(i, e), product_.column(j, e)),
                 Pack<float, 2>{sums[i][j][e], sums[i][j][e + 1]});
    }
    __syncthreads();

    constexpr int kAcross = kTileN / 4;
    const int column = threadIdx.x % kAcross * 4;
    if (column >= tile_.columns) return;
    const bool aligned = tile_.of_d.row % 4 == 0 && column + 4 <= tile_.columns &&
                         aligned_for<Pack<Out, 4>>(tile_.d);
#pragma unroll 4
    for (int row = threadIdx.x / kAcross; row < tile_.rows; row += kThreads / kAcross) {
      if (!tile_.stores(row)) continue;
      Pack<float, 4> total = load_pack<4>(place(0, row, column));
#pragma unroll
      for (int part = 1; part < kWarpsK; ++part) {
        const Pack<float, 4> more = load_pack<4>(place(part, row, column));
#pragma unroll
        for (int e = 0; e < 4; ++e) total.values[e] += more.values[e];
      }
      const Pack<Out, 4> result = pack_cast<Out>(total);
      Out* to = tile_.d + row * tile_.of_d.row + column;
      if (aligned) {
        store_pack(to, result);
        continue;
      }
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        if (column + e < tile_.columns) to[e] = result.values[e];
      }
    }
  }

  const Tile<O> tile_;
  char* const shared_;
  const Product product_{};
};

}  // namespace stoker
