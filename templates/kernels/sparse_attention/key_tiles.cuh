#pragma once

// Gathers the keys that a token's indices name into shared memory as bf16, a tile at a time.

#include <stoker/async_copy.cuh>
#include <stoker/kv_record.hpp>
#include <stoker/mma.cuh>
#include <stoker/narrow.cuh>
#include <stoker/pack.cuh>
#include <stoker/reduce.cuh>

namespace stoker {

inline constexpr int kTileKeys = kWarpSize;  // So a lane holds one index, and a ballot the mask.

// One token's part of one cache.
struct KeyList {
  const uint8_t* records;
  const int* indices;
  int length;
  unsigned slots;

  __device__ __forceinline__ int tiles() const { return (length + kTileKeys - 1) / kTileKeys; }

  // Of this lane's key.
  __device__ __forceinline__ int index(int tile) const {
    const int place = tile * kTileKeys + threadIdx.x % kWarpSize;
    return place < length ? indices[place] : -1;
  }
};

// One of several even shares of a token's tiles. Those of the main cache come first.
struct KeyShare {
  KeyList main, extra;
  int main_tiles;
  int first, end;

  __device__ __forceinline__ static KeyShare of(const KeyList& main, const KeyList& extra,
                                                int split, int splits) {
    const int tiles = main.tiles() + extra.tiles();
    return {main, extra, main.tiles(), tiles * split / splits, tiles * (split + 1) / splits};
  }
};

// A tile is copied while the one before it is used: bf16 records into a second tile, and quantized
// ones into a buffer from which they are expanded. A masked key is never read, and becomes zeros.
template <typename Main, typename Extra, int kWarps>
class KeyTiles {
 public:
  // The padding puts eight rows in a row into different banks.
  static constexpr int kPitch = Main::kDim * sizeof(__nv_bfloat16) + 16;
  static constexpr int kTileBytes = kTileKeys * kPitch;

  __device__ __forceinline__ KeyTiles(uint8_t* shared, const KeyShare& share)
      : shared_(shared), share_(share), tile_(share.first), index_(index_in(tile_)) {
    start_copies();
  }

  __device__ __forceinline__ bool is_done() const { return tile_ == share_.end; }

  // The next tile, and in `valid` a bit for each of its keys. The whole block calls it, and is by
  // then done with the last tile.
  __device__ __forceinline__ const uint8_t* next(unsigned& valid) {
    wait_for_copies();
    __syncthreads();
    const uint8_t* tile = Main::kQuantized ? shared_ : landing();
    if constexpr (Main::kQuantized) {
      if (is_main(tile_) || kSame<Main, Extra>) {
        expand<Main>();
      } else {
        expand<Extra>();
      }
      __syncthreads();
    }
    valid = valid_;
    ++tile_;
    start_copies();
    return tile;
  }

 private:
  static constexpr int kRows = kTileKeys / kWarps;  // Of each warp.
  static constexpr int kLandingPitch = Main::kQuantized ? KvRecord<528>::kBytes : kPitch;

  __device__ __forceinline__ static int first_row() { return threadIdx.x / kWarpSize * kRows; }

  __device__ __forceinline__ bool is_main(int tile) const {
    return !Main::kQuantized || tile < share_.main_tiles;
  }

  __device__ __forceinline__ int index_in(int tile) const {
    const bool in_main = is_main(tile);
    return (in_main ? share_.main : share_.extra).index(in_main ? tile : tile - share_.main_tiles);
  }

  __device__ __forceinline__ uint8_t* landing() const {
    return shared_ + (Main::kQuantized ? 1 : tile_ % 2) * kTileBytes;
  }

  __device__ __forceinline__ void start_copies() {
    if (is_done()) return;
    if (is_main(tile_)) {
      copy<Main>(share_.main);
    } else {
      copy<Extra>(share_.extra);
    }
    commit_copies();
    index_ = index_in(tile_ + 1);
  }

  template <typename Record>
  __device__ __forceinline__ void copy(const KeyList& list) {
    const uint8_t* records = list.records;
    const int own_slot = static_cast<unsigned>(index_) < list.slots ? index_ : -1;
    valid_ = __ballot_sync(kAllLanes, own_slot >= 0);
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int slot = __shfl_sync(kAllLanes, own_slot, first_row() + i);
      const uint8_t* from =
          records + static_cast<size_t>(max(slot, 0)) * Record::kBytes + lane * 16;
      uint8_t* to = landing() + (first_row() + i) * kLandingPitch + lane * 16;
#pragma unroll
      for (int byte = 0; byte < Record::kBytes; byte += kWarpSize * 16) {
        if (byte + lane * 16 < Record::kBytes) copy_async(to + byte, from + byte, slot >= 0);
      }
    }
  }

  // A code times its scale is exact in bf16.
  template <typename Record>
  __device__ __forceinline__ void expand() const {
    using Format = typename Record::Format;
    constexpr int kSize = 8;
    constexpr int kBytes = kSize * Format::kBits / 8;
#pragma unroll 2
    for (int i = 0; i < 2 * kRows; ++i) {
      const int row = first_row() + i / 2;
      const int part = i % 2 * kWarpSize + threadIdx.x % kWarpSize;
      const uint8_t* record = landing() + row * kLandingPitch;
      const unsigned code = record[Record::kCodeBytes + part * kSize / Record::kGroup];
      const float scale = Format::kBits == 8 ? decode_e8m0(code) : decode<E4M3>(code);
      const Pack<float, kSize> pack = decode<Format>(load_pack<kBytes>(record + part * kBytes));
      Pack<uint32_t, kSize / 2> pairs;
#pragma unroll
      for (int j = 0; j < kSize; j += 2) {
        pairs.values[j / 2] =
            pack_pair<__nv_bfloat16>(pack.values[j] * scale, pack.values[j + 1] * scale);
      }
      store_pack(reinterpret_cast<uint32_t*>(shared_ + row * kPitch + part * sizeof(pairs)), pairs);
    }
  }

  uint8_t* shared_;
  const KeyShare& share_;
  int tile_;   // The one that is being copied.
  int index_;  // In the tile after it, and not looked at before then, so that no warp waits for it.
  unsigned valid_ = 0;
};

}  // namespace stoker
