#pragma once

// A block's share of a product, with or without groups.

#include <stoker/dtypes.cuh>
#include <stoker/reduce.cuh>

namespace stoker {

inline constexpr int kScaleBlock = 128;  // Elements of k that share a scale.

// The rows of `a` come in segments, each with rows of one group and padding.
enum class Groups {
  none,        // One segment, and all of it.
  contiguous,  // `layout` has the group of each row.
  masked,      // A segment for each group, and `layout` has the number of rows in each.
};

// With e4m3, a scale of b serves kScaleRows rows.
template <typename Element, typename Result, typename ScaleType, int kScaleRowsOfB>
struct Operands {
  using T = Element;
  using Out = Result;
  using Scale = ScaleType;
  static constexpr bool kScaled = sizeof(T) == 1;
  static constexpr int kScaleRows = kScaleRowsOfB;

  const T* a;
  const T* b;
  const Scale* a_scales;
  const Scale* b_scales;
  Out* d;
  int n, k;

  __device__ int k_blocks() const { return (k + kScaleBlock - 1) / kScaleBlock; }
};

// Operands that start at the tile. `n` stays the distance between the rows of d.
template <typename O>
struct Tile : O {
  int rows, columns;
  int group;
  const int* row_groups;  // Null unless groups are contiguous.

  // Padding that comes before a row of the group is multiplied with it, but is not stored.
  __device__ bool stores(int row) const {
    return row_groups == nullptr || row_groups[row] == group;
  }
};

// The rows up to the last that has a group, times 65,536, plus that group. Whole warps call it
// from 16 rows up.
template <int kTileM>
__device__ __forceinline__ unsigned last_grouped_row(const int* indices, int rows, int groups) {
  constexpr int kLanes = kTileM < 16 ? 1 : kWarpSize;
  unsigned last = 0;
#pragma unroll
  for (int first = 0; first < kTileM; first += kLanes) {
    const int row = first + threadIdx.x % kLanes;
    const int group = row < rows ? indices[row] : -1;
    if (group >= 0 && group < groups) last = (row + 1) << 16 | group;
  }
  return warp_max<kLanes>(last);
}

// The tile may have no rows. Whatever `layout` holds, it lies inside the tensors.
template <Groups kGroups, int kTileM, int kTileN, typename O>
__device__ __forceinline__ Tile<O> find_tile(const O& all, int m, const int* layout, int groups,
                                             int segment_rows) {
  // Blocks go down a band of rows before they go right, so that those which run together share
  // both operands in L2.
  constexpr unsigned kBand = 16;
  const unsigned across = (all.n + kTileN - 1) / kTileN;
  const unsigned band = blockIdx.x / (kBand * across) * kBand;
  const unsigned height = min(kBand, gridDim.x / across - band);
  const unsigned in_band = blockIdx.x - band * across;
  const int down = band + in_band % height;
  const int column = in_band / height * kTileN;

  const int per_segment = (segment_rows + kTileM - 1) / kTileM;
  const int segment = kGroups == Groups::none ? 0 : down / per_segment;
  const int in_segment = (down - segment * per_segment) * kTileM;
  const int row = segment * segment_rows + in_segment;
  int rows = min(kTileM, min(segment_rows - in_segment, m - row));
  int group = 0;
  if constexpr (kGroups == Groups::masked) {
    group = segment;
    rows = min(rows, max(layout[group], 0) - in_segment);
  } else if constexpr (kGroups == Groups::contiguous) {
    const unsigned last = last_grouped_row<kTileM>(layout + row, rows, groups);
    group = last & 0xffff;
    rows = last >> 16;
  }

  Tile<O> tile{all, rows, min(kTileN, all.n - column), group,
               kGroups == Groups::contiguous ? layout + row : nullptr};
  tile.a += static_cast<size_t>(row) * all.k;
  tile.b += (static_cast<size_t>(group) * all.n + column) * all.k;
  tile.d += static_cast<size_t>(row) * all.n + column;
  if constexpr (O::kScaled) {
    const size_t per_group = (all.n + O::kScaleRows - 1) / O::kScaleRows;
    tile.a_scales += static_cast<size_t>(row) * all.k_blocks();
    tile.b_scales += (group * per_group + column / O::kScaleRows) * all.k_blocks();
  }
  return tile;
}

}  // namespace stoker
