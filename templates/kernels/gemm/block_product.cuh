#pragma once

// What a block needs to multiply tiles in shared memory. A tile's rows are 128 bytes of k,
// swizzled.

#include <stoker/async_copy.cuh>
#include <stoker/mma.cuh>
#include <stoker/narrow.cuh>
#include <stoker/pack.cuh>
#include <stoker/wgmma.cuh>

namespace stoker {

inline constexpr int kRowBytes = 128;

__device__ __forceinline__ float scale_value(float scale) { return scale; }
__device__ __forceinline__ float scale_value(__nv_fp8_e8m0 scale) { return decode_e8m0(scale.__x); }

// Starts to fill a tile from the elements `first` and up of `rows` rows of k, with zeros past them.
// Only the first kChunks of a row's eight are filled. `aligned` says that all rows start and end at
// multiples of 16 bytes.
template <int kRows, int kThreads, int kChunks = 8, typename T>
__device__ __forceinline__ void copy_tile(char* tile, const T* from, int64_t pitch, int rows, int k,
                                          int first, bool aligned) {
  constexpr int kChunk = 16 / sizeof(T);
  constexpr int kStride = kThreads / 8;  // A multiple of 8 rows, so the swizzle stays the same.
  const int own_row = threadIdx.x / 8;
  const int column = first + threadIdx.x % 8 * kChunk;
  if ((kRows < kStride && own_row >= kRows) || threadIdx.x % 8 >= kChunks) return;
  tile += swizzled(own_row, threadIdx.x % 8);
  from += own_row * pitch + column;
  rows = column < k ? rows - own_row : 0;
  if (aligned) {
#pragma unroll
    for (int row = 0; row < kRows; row += kStride) {
      copy_async(tile + row * kRowBytes, from + row * pitch, row < rows);
    }
    return;
  }
#pragma unroll 1
  for (int i = 0; i < (kRows + kStride - 1) / kStride * kChunk; ++i) {
    const int row = i / kChunk * kStride;
    const bool inside = row < rows && column + i % kChunk < k;
    reinterpret_cast<T*>(tile + row * kRowBytes)[i % kChunk] =
        inside ? from[row * pitch + i % kChunk] : T{};
  }
}

// Runs use(step, stage, refill) for each step, once load(step, stage) has filled that stage. `use`
// calls refill() once, when it suits. It may go on reading its stage for kLag more steps.
template <int kStages, int kLag, bool kForWgmma, typename Load, typename Use>
__device__ __forceinline__ void run_pipeline(int steps, Load load, Use use) {
  constexpr int kAhead = kStages - 1 - kLag;
  static_assert(kAhead >= 1);
  const auto next = [](int stage) { return stage + 1 == kStages ? 0 : stage + 1; };
  int loaded = 0;
  int empty_stage = 0;
  const auto refill = [&] {
    if (loaded < steps) load(loaded, empty_stage);
    commit_copies();
    ++loaded;
    empty_stage = next(empty_stage);
  };
#pragma unroll 1
  for (int i = 0; i < kAhead; ++i) refill();
#pragma unroll 1
  for (int step = 0, stage = 0; step < steps; ++step, stage = next(stage)) {
    wait_for_copies<kAhead - 1>();
    if constexpr (kForWgmma) share_with_wgmma();
    __syncthreads();
    use(step, stage, refill);
  }
}

// The product of a tile of kTileM rows and one of kTileN. The warps divide the rows, the columns
// and k; as warpgroups, only the rows. Whichever unit does the work, a thread's sums lie as mma's
// do.
template <typename T, int kTileM, int kTileN, int kWarpsM, int kWarpsN, int kWarpsK,
          bool kByWarpgroups>
struct BlockProduct {
  static constexpr int kM = kTileM / kWarpsM / 16;
  static constexpr int kN = kTileN / kWarpsN / 8;
  static_assert(kM >= 1 && kN >= 2 && kWarpsK <= 4);
  static_assert(!kByWarpgroups || (kM == 1 && kWarpsM % 4 == 0 && kWarpsN * kWarpsK == 1));

  const int warp = threadIdx.x / 32;
  const int warp_row = warp % kWarpsM * kM * 16;
  const int warp_column = warp / kWarpsM % kWarpsN * kN * 8;
  const int part_of_k = warp / (kWarpsM * kWarpsN) % kWarpsK;

  // Where d[i][j][e] is in the product.
  __device__ int row(int i, int e) const {
    return warp_row + threadIdx.x % 32 / 4 + i * 16 + e / 2 * 8;
  }
  __device__ int column(int j, int e) const {
    return warp_column + threadIdx.x % 4 * 2 + j * 8 + e % 2;
  }

  // d = a * b^T, or += with `accumulate`, for the first kSome of the warp's kN. It calls
  // meanwhile() once. With kLag, a warpgroup's product is still running at the end, until the next
  // or finish().
  template <int kLag = 0, int kSome, typename Meanwhile>
  __device__ __forceinline__ void multiply(float (&d)[kM][kSome][4], const char* a, const char* b,
                                           bool accumulate, Meanwhile meanwhile) const {
    if constexpr (kByWarpgroups) {
      start_wgmma<T>(d[0], a + warp / 4 * 64 * kRowBytes, b, accumulate);
      meanwhile();
      wait_for_wgmma<kLag>(d[0]);
    } else {
      meanwhile();
      if (!accumulate) clear(d);
      a += warp_row * kRowBytes;
      b += warp_column * kRowBytes;
      if constexpr (kSame<T, float>) {
#pragma unroll 2
        for (int i = 0; i < 2 * kSlices; ++i) add_by_fma(d, a, b, 2 * kSlices * part_of_k + i);
      } else {
#pragma unroll
        for (int i = 0; i < kSlices; ++i) add_by_mma(d, a, b, 2 * (kSlices * part_of_k + i));
      }
    }
  }

  // d = a * b^T for an a of e4m3, and a b of e2m1 that fills half of each row. `scales` has a row's
  // four e8m0 in each word. Both become bf16, which holds an e2m1 times its scale exactly.
  //
  // Any order of k will do that a and b share. Here a lane takes eight neighbours of each 32, and
  // pairs the ith with the (i + 4)th, since those two e2m1 lie 16 bits apart.
  template <int kSome>
  __device__ __forceinline__ void multiply_fp4(float (&d)[kM][kSome][4], const char* a,
                                               const char* b, const uint8_t (*scales)[4]) const {
    const int group = threadIdx.x % 32 / 4;
    const int own = threadIdx.x % 4;
    clear(d);
#pragma unroll
    for (int turn = 0; turn < kSlices; ++turn) {
      const int slice = kSlices * part_of_k + turn;
      uint32_t left[2][kM][4], right[2][kSome][2];
#pragma unroll
      for (int i = 0; i < 2 * kM; ++i) {
        const char* at = a + swizzled(warp_row + 8 * i + group, 2 * slice + own / 2) + own % 2 * 8;
        const Pack<float, 8> values =
            decode<E4M3>(load_pack<8>(reinterpret_cast<const uint8_t*>(at)));
#pragma unroll
        for (int e = 0; e < 4; ++e) {
          left[e / 2][i / 2][e % 2 * 2 + i % 2] =
              pack_pair<__nv_bfloat16>(values.values[e], values.values[e + 4]);
        }
      }
#pragma unroll
      for (int j = 0; j < kSome; ++j) {
        const int row = warp_column + 8 * j + group;
        const uint32_t codes = reinterpret_cast<const uint32_t*>(b + swizzled(row, slice))[own];
        const __nv_bfloat162 scale = __float2bfloat162_rn(decode_e8m0(scales[row][slice]));
#pragma unroll
        for (int e = 0; e < 4; ++e) right[e / 2][j][e % 2] = widen_e2m1(codes >> 4 * e, scale);
      }
      mma<__nv_bfloat16>(d, left[0], right[0]);
      mma<__nv_bfloat16>(d, left[1], right[1]);
    }
  }

  __device__ __forceinline__ void finish(float (&d)[kM][kN][4]) const {
    if constexpr (kByWarpgroups) wait_for_wgmma(d[0]);
  }

 private:
  static constexpr int kSlices = kRowBytes / 32 / kWarpsK;  // Of 32 bytes, for each warp.

  template <int kSome>
  __device__ __forceinline__ static void clear(float (&d)[kM][kSome][4]) {
#pragma unroll
    for (int i = 0; i < kM * kSome * 4; ++i) d[i / 4 / kSome][i / 4 % kSome][i % 4] = 0;
  }

  // The lowest e2m1 of each half of `codes`, times `scale`. A code whose fields are moved into
  // those of a bf16 gives its value divided by 2^126.
  __device__ __forceinline__ static uint32_t widen_e2m1(uint32_t codes, __nv_bfloat162 scale) {
    const uint32_t bits = (codes & 0x70007) << 6 | (codes & 0x80008) << 12;
    const __nv_bfloat162_raw small{static_cast<uint16_t>(bits), static_cast<uint16_t>(bits >> 16)};
    const __nv_bfloat162_raw pair =
        __hmul2(__hmul2(__nv_bfloat162(small), __float2bfloat162_rn(0x1p126F)), scale);
    return static_cast<uint32_t>(pair.y) << 16 | pair.x;
  }

  // Two chunks of 16 bytes.
  template <int kSome>
  __device__ __forceinline__ static void add_by_mma(float (&d)[kM][kSome][4], const char* a,
                                                    const char* b, int first_chunk) {
    const auto from = [&](const char* rows) {
      return [=](int row, int chunk) { return rows + swizzled(row, first_chunk + chunk); };
    };
    uint32_t left[kM][4], right[kSome][2];
#pragma unroll
    for (int i = 0; i < kM; ++i) load_a(left[i], from(a + i * 16 * kRowBytes));
#pragma unroll
    for (int j = 0; j < kSome; j += 2) load_b(right[j], right[j + 1], from(b + j * 8 * kRowBytes));
    mma<T>(d, left, right);
  }

  // One chunk. The tensor cores would round f32 operands to 11 bits.
  template <int kSome>
  __device__ __forceinline__ static void add_by_fma(float (&d)[kM][kSome][4], const char* a,
                                                    const char* b, int chunk) {
    const auto read = [](const char* at) { return *reinterpret_cast<const float4*>(at); };
    a += swizzled(threadIdx.x % 32 / 4, chunk);
    float4 left[2 * kM];
#pragma unroll
    for (int i = 0; i < 2 * kM; ++i) left[i] = read(a + i * 8 * kRowBytes);
#pragma unroll
    for (int j = 0; j < 2 * kSome; ++j) {
      const float4 right =
          read(b + swizzled(threadIdx.x % 4 * 2 + j % 2, chunk) + j / 2 * 8 * kRowBytes);
#pragma unroll
      for (int i = 0; i < 2 * kM; ++i) {
        float& sum = d[i / 2][j / 2][i % 2 * 2 + j % 2];
        sum = sum + left[i].x * right.x + left[i].y * right.y + left[i].z * right.z +
              left[i].w * right.w;
      }
    }
  }
};

}  // namespace stoker
