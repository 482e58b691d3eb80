#pragma once

// Products of a warpgroup on Hopper's tensor cores (wgmma, on sm_90a only). A warpgroup is 128
// threads that start at a multiple of 128, and all of them must make each call.
//
// The products run beside the threads, and read both operands from shared memory:
//
//   write the tiles; share_with_wgmma(); __syncthreads();
//   begin_wgmma(d); wgmma<T>(d, a, b, ...); ...; commit_wgmma(); ...; wait_for_wgmma(d);

#include <stoker/cluster.cuh>
#include <stoker/mma.cuh>

#ifdef __STOKER_HOST__
#include <model/warpgroups.h>
#endif

namespace stoker {

#if defined(__STOKER_HOST__) || defined(__CUDA_ARCH_FEAT_SM90_ALL)
inline constexpr bool kHasWgmma = true;
#else
inline constexpr bool kHasWgmma = false;
#endif

// A descriptor's bits for the 128-byte swizzle, with 1,024 bytes from each 8 rows to the next.
inline constexpr uint64_t kSwizzledRows = uint64_t{1} << 62 | uint64_t{1024 / 16} << 32;

// Names an operand in dynamic shared memory: the `slice`th 32 bytes of rows of 128 bytes, which lie
// as swizzled() says from a multiple of 1,024 on.
__device__ __forceinline__ uint64_t describe_tile(const void* tile, int slice) {
  constexpr uint64_t kUnusedOffset = uint64_t{1} << 16;
  return kSwizzledRows | kUnusedOffset | ((shared_address(tile) & 0x3ffff) / 16 + 2 * slice);
}

// Names a b of 16-bit elements whose rows run along n: the `slice`th 16 rows of such tiles, which
// hold 64 columns each and lie `distance` bytes apart.
__device__ __forceinline__ uint64_t describe_transposed(const void* tile, int slice, int distance) {
  return kSwizzledRows | static_cast<uint64_t>(distance / 16) << 16 |
         ((shared_address(tile) & 0x3ffff) / 16 + 128 * slice);
}

// Lets wgmma see what this thread has written to shared memory, also with finished copies.
__device__ __forceinline__ void share_with_wgmma() {
#ifndef __STOKER_HOST__
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// Keeps the compiler from moving a use of the sums across this place.
template <int kN>
__device__ __forceinline__ void pin_sums(float (&d)[kN][4]) {
#ifndef __STOKER_HOST__
#pragma unroll
  for (int i = 0; i < kN * 4; ++i) asm volatile("" : "+f"(d[i / 4][i % 4])::"memory");
#endif
}

template <int kN>
__device__ __forceinline__ void begin_wgmma(float (&d)[kN][4]) {
  pin_sums(d);
#ifndef __STOKER_HOST__
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#endif
}

__device__ __forceinline__ void commit_wgmma(STOKER_CALLER("commit_wgmma()")) {
#ifdef __STOKER_HOST__
  stoker_host::WarpProducts::commit(site);
#else
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#endif
}

// Waits for all groups but the newest kPending. Only after a wait for all may `d` be touched.
template <int kPending = 0, int kN>
__device__ __forceinline__ void wait_for_wgmma(float (&d)[kN][4],
                                               STOKER_CALLER("wait_for_wgmma()")) {
#ifdef __STOKER_HOST__
  stoker_host::WarpProducts::wait(kPending, site);
#else
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
#endif
  pin_sums(d);
}

// The sums follow three other operands, so that they have the same numbers for every width.
#define STOKER_NAMES_16 "%3, %4, %5, %6, %7, %8, %9, %10"
#define STOKER_NAMES_32 STOKER_NAMES_16 ", %11, %12, %13, %14, %15, %16, %17, %18"
#define STOKER_NAMES_64                                                           \
  STOKER_NAMES_32                                                                 \
  ", %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, " \
  "%34"
#define STOKER_NAMES_128                                                                    \
  STOKER_NAMES_64                                                                           \
  ", %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, " \
  "%52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66"
#define STOKER_NAMES_256                                                                       \
  STOKER_NAMES_128                                                                             \
  ", %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, "    \
  "%84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, "     \
  "%101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, " \
  "%116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129, %130"
#define STOKER_SUMS_8(j) "+f"(d[j][0]), "+f"(d[j][1]), "+f"(d[j][2]), "+f"(d[j][3])
#define STOKER_SUMS_16(j) STOKER_SUMS_8(j), STOKER_SUMS_8(j + 1)
#define STOKER_SUMS_32(j) STOKER_SUMS_16(j), STOKER_SUMS_16(j + 2)
#define STOKER_SUMS_64(j) STOKER_SUMS_32(j), STOKER_SUMS_32(j + 4)
#define STOKER_SUMS_128(j) STOKER_SUMS_64(j), STOKER_SUMS_64(j + 8)
#define STOKER_SUMS_256(j) STOKER_SUMS_128(j), STOKER_SUMS_128(j + 16)

// The last operands say that neither matrix is negated, and whether each is transposed.
#define STOKER_WGMMA(n, types, last)                                                              \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; wgmma.mma_async.sync.aligned.m64n" #n types \
               " {" STOKER_NAMES_##n "}, %0, %1, p, " last "; }"                                  \
               : "+l"(a), "+l"(b), "+r"(keep), STOKER_SUMS_##n(0))
#define STOKER_WGMMA_16_BITS(n, types)                                \
  {                                                                   \
    if constexpr (kTransposed) STOKER_WGMMA(n, types, "1, 1, 0, 1");  \
    if constexpr (!kTransposed) STOKER_WGMMA(n, types, "1, 1, 0, 0"); \
  }
#define STOKER_WGMMA_OF_WIDTH(n)                                                         \
  if constexpr (kN * 8 == n) {                                                           \
    if constexpr (kSame<T, __half>) STOKER_WGMMA_16_BITS(n, "k16.f32.f16.f16")           \
    if constexpr (kSame<T, __nv_bfloat16>) STOKER_WGMMA_16_BITS(n, "k16.f32.bf16.bf16")  \
    if constexpr (kSame<T, __nv_fp8_e4m3>) STOKER_WGMMA(n, "k32.f32.e4m3.e4m3", "1, 1"); \
  }

// Starts d[64][8 * kN] = a * b^T over 32 bytes of k, or += with `accumulate`. Each warp has 16
// rows, and d[j] is the d of <stoker/mma.cuh> for the jth 8 columns. A device keeps about 14 bits
// in a sum of e4m3 products, so add those up elsewhere now and then. With kTransposed, `b` is from
// describe_transposed().
template <typename T, bool kTransposed = false, int kN>
__device__ __forceinline__ void wgmma(float (&d)[kN][4], uint64_t a, uint64_t b, bool accumulate,
                                      STOKER_CALLER("wgmma()")) {
  static_assert(!kTransposed || sizeof(T) == 2);
  static_assert(kSame<T, __half> || kSame<T, __nv_bfloat16> || kSame<T, __nv_fp8_e4m3>);
  static_assert(kN >= 2 && kN <= 32 && (kN & (kN - 1)) == 0);
#ifdef __STOKER_HOST__
  using namespace stoker_host;
  constexpr auto kRun = kSame<T, __half>          ? run_warp_product<kF16, uint16_t>
                        : kSame<T, __nv_bfloat16> ? run_warp_product<kBF16, uint16_t>
                                                  : run_warp_product<kE4M3, uint8_t>;
  WarpProducts::start(kRun, d[0], a, b, kN * 8, accumulate, kTransposed, site);
#else
  int keep = accumulate;
  STOKER_WGMMA_OF_WIDTH(16)
  STOKER_WGMMA_OF_WIDTH(32)
  STOKER_WGMMA_OF_WIDTH(64)
  STOKER_WGMMA_OF_WIDTH(128)
  STOKER_WGMMA_OF_WIDTH(256)
#endif
}

}  // namespace stoker
