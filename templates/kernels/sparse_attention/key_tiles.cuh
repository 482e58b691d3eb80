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

  __device__ __forceinline__ KeyList list_of(int tile) const {
    return tile < main_tiles ? main : extra;
  }
  // Of this lane's key, or -1 past the share.
  __device__ __forceinline__ int index(int tile) const {
    return tile < end ? list_of(tile).index(tile < main_tiles ? tile : tile - main_tiles) : -1;
  }
};

// The `part`th eight elements of a quantized record, in whole registers.
template <typename Record>
struct EightCodes {
  using Format = typename Record::Format;
  static constexpr int kBytes = Format::kBits;

  __device__ __forceinline__ static EightCodes from(const uint8_t* record, int part) {
    return {Loaded<uint8_t, kBytes>::from(record + part * kBytes),
            record[Record::kCodeBytes + part * 8 / Record::kGroup]};
  }

  // Writes them as bf16, which holds a code times its scale exactly.
  __device__ __forceinline__ void expand_to(uint8_t* to) const {
    const float factor = Format::kBits == 8 ? decode_e8m0(scale) : decode<E4M3>(scale);
    const Pack<float, 8> pack = decode<Format>(codes.unpack());
    Pack<uint32_t, 4> pairs;
#pragma unroll
    for (int j = 0; j < 8; j += 2) {
      pairs.values[j / 2] =
          pack_pair<__nv_bfloat16>(pack.values[j] * factor, pack.values[j + 1] * factor);
    }
    store_pack(reinterpret_cast<uint32_t*>(to), pairs);
  }

  Loaded<uint8_t, kBytes> codes;
  unsigned scale;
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
      : shared_(shared), share_(share), tile_(share.first), index_(share.index(tile_)) {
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
    index_ = share_.index(tile_ + 1);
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

  template <typename Record>
  __device__ __forceinline__ void expand() const {
#pragma unroll 2
    for (int i = 0; i < 2 * kRows; ++i) {
      const int row = first_row() + i / 2;
      const int part = i % 2 * kWarpSize + threadIdx.x % kWarpSize;
      EightCodes<Record>::from(landing() + row * kLandingPitch, part)
          .expand_to(shared_ + row * kPitch + part * 16);
    }
  }

  uint8_t* shared_;
  const KeyShare& share_;
  int tile_;   // The one that is being copied.
  int index_;  // Of this lane's key in the next tile. It is loaded early, to hide the latency.
  unsigned valid_ = 0;
};

}  // namespace stoker
