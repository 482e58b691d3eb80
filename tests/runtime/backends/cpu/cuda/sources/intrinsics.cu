// Functions of one thread. Each kernel checks itself. Its argument is 1, unknown to the compiler.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math_constants.h>

static_assert(sizeof(float3) == 12 && alignof(float3) == 4 && alignof(float4) == 16);
static_assert(alignof(char2) == 2 && alignof(uchar4) == 4 && alignof(short4) == 8);
static_assert(alignof(int2) == 8 && alignof(double2) == 16 && sizeof(ulonglong2) == 16);
static_assert(__is_trivially_copyable(half) && __is_trivially_constructible(half2));
static_assert(sizeof(half) == 2 && alignof(half2) == 4 && alignof(nv_bfloat162) == 4);
static_assert(sizeof(sqrt(1.0F)) == 4 && sizeof(sqrt(1.0)) == 8 && sizeof(max(1.0F, 1.0)) == 8);

extern "C" __global__ void bits(int one) {
  assert(__popc(0xf0f0 * one) == 8 && __popcll(-one) == 64);
  assert(__clz(one - 1) == 32 && __clz(one) == 31 && __clzll(one) == 63 && __clzll(one - 1) == 64);
  assert(__ffs(one - 1) == 0 && __ffs(8 * one) == 4 && __ffsll((1LL << 40) * one) == 41);
  assert(__brev(0x12345678 * one) == 0x1e6a2c48 && __brevll(one) == 1ULL << 63);
  assert(__fns(0xaaaaaaaa, 3, 2 * one) == 5 && __fns(0xaaaaaaaa, 2, -one) == 1);
  assert(__fns(0xaaaaaaaa, 2, one - 1) == ~0U && __fns(1, 1, one) == ~0U);
  assert(__byte_perm(0x33221100, 0x77665544, 0x1507 * one) == 0x11550077);
  assert(__funnelshift_l(0x89abcdef, 0x01234567, 36 * one) == 0x12345678);
  assert(__funnelshift_r(0x89abcdef, 0x01234567, 8 * one) == 0x6789abcd);
  assert(__funnelshift_lc(5, 6, 40 * one) == 5 && __funnelshift_rc(5, 6, 40 * one) == 6);
  assert(__mulhi(-one, 2) == -1 && __umulhi(-one, 16) == 15 && __umul64hi(-one, 16) == 15);
  assert(__mul64hi(-one, 2) == -1 && __mul24(0xffffff * one, 3) == -3 &&
         __umul24(0x1000002, 3) == 6);
  assert(__hadd(INT_MAX * one, INT_MAX - 1) == INT_MAX - 1 && __rhadd(-3 * one, 0) == -1);
  assert(__sad(-5 * one, 3, 1) == 9 && __usad(2 * one, 7, 1) == 6);
  assert(__dp4a(0x01ff0203 * one, 0x04050607, 1) == 4 - 5 + 12 + 21 + 1);
  assert(__dp4a(0x01ff0203U * one, 0x04050607U, 1U) == 4 + 255 * 5 + 12 + 21 + 1);
  assert(min(-one, 2) == -1 && min(-one, 2U) == 2 && max(size_t{3}, size_t{4}) == 4);
  assert(abs(-one * (1LL << 40)) == 1LL << 40);
}

extern "C" __global__ void reals(int unit) {
  const float one = unit;
  const float ulp = ldexpf(one, -23);
  const float tiny = ldexpf(one, -100);
  const float nan = CUDART_NAN_F * one;
  assert(__fadd_rn(one, tiny) == 1 && __fadd_ru(one, tiny) == 1 + ulp && __fadd_rz(one, tiny) == 1);
  assert(__fsub_rd(one, tiny) == 1 - ulp / 2 && __fsub_rz(-one, -tiny) == -1 + ulp / 2);
  assert(signbit(__fsub_rd(one, one)) && !signbit(__fsub_rz(one, one)));
  assert(__fmul_ru(one + ulp, one + ulp) == 1 + 3 * ulp &&
         __fmul_rd(one + ulp, one + ulp) == 1 + 2 * ulp);
  assert(__fmul_rz(CUDART_MAX_NORMAL_F, 2 * one) == CUDART_MAX_NORMAL_F);
  assert(__fmul_ru(tiny, tiny) == CUDART_MIN_DENORM_F && __fmul_rn(tiny, tiny) == 0);
  assert(__fmaf_rn(one + ulp, one - ulp, -1) == -ulp * ulp);
  assert(__fdiv_ru(one, 3) == nextafterf(__frcp_rd(3 * one), 1));
  assert(__fsqrt_ru(2 * one) == nextafterf(__fsqrt_rz(2 * one), 2));
  assert(__float2int_rn(2.5F * one) == 2 && __float2int_rd(-0.1F * one) == -1);
  assert(__float2int_rz(1e10F * one) == INT_MAX && __float2uint_rn(-one) == 0 &&
         __float2int_rn(nan) == 0);
  assert(__ll2float_rn((1LL << 60) + (1LL << 36) + unit) == ldexpf(1 + ulp, 60));
  assert(__uint2float_rz(-unit) == 4294967040.0F && __double2float_rd(-1e-300 * one) < 0);
  assert(__float_as_uint(one) == 0x3f800000 && __hiloint2double(0x3ff00000, unit - 1) == 1);
  assert(fmaxf(nan, one) == 1 && fminf(one, nan) == 1 && signbit(fminf(0, -0.0F * one)));
  assert(__saturatef(nan) == 0 && __saturatef(3 * one) == 1 && abs(-0.5F * one) == 0.5F);
  assert(rsqrtf(4 * one) == 0.5F && sinpif(7 * one) == 0 && cospif(one) == -1 &&
         sinpi(-2.5 * one) == -1);
  assert(fabsf(__expf(one) - 2.7182818F) < 1e-5F && fabsf(normcdff(one) - 0.8413447F) < 1e-6F);
  for (double x = 1e-20; x < 25; x *= 1.5) {
    assert(x > 2 || fabs(erfinv(erf(-x)) + x) < 1e-13 * x);
    assert(x < 0.01 || fabs(erfcinv(erfc(x)) - x) < 1e-13 * x);
  }
  assert(isinf(erfinvf(one)) && isnan(erfinvf(2 * one)) &&
         fabsf(normcdfinvf(0.975F) - 1.959964F) < 1e-6F);
  assert(isnan(nan) && isinf(one / (one - 1)) && isfinite(1.0 * one) && pow(3 * one, 2) == 9);
}

template <typename T, typename Pair>
__device__ void check_arithmetic(float one) {
  const T a = 1.5F * one;
  const T b = -4 * one;
  const T nan = CUDART_NAN_F * one;
  T c = a;
  c *= b;
  assert(float(a + b) == -2.5F && float(c++) == -6 && float(c) == -5 && float(a / b) == -0.375F);
  assert(float(__hfma_relu(a, b, a)) == 0 && float(__hadd_sat(a, a)) == 1 && int(b) == -4);
  assert(__hmax(a, nan) == a && __hisnan(__hmax_nan(a, nan)) && __habs(b) == -b);
  assert(a != nan && !__hne(a, nan) && __hltu(nan, a) && !(nan < a) && __hisinf(b / T(0)) == -1);
  assert(float(hsqrt(-b)) == 2 && float(hexp2(b)) == 0.0625F && float(hrint(a)) == 2);

  const Pair p(a, b);
  const Pair q = __hfma2(p, p, __lowhigh2highlow(p));
  assert(__low2float(q) == -1.75F && __high2float(q) == 17.5F && p + p == p * Pair(T(2), T(2)));
  assert(__hgt2_mask(q, p) == 0xffff0000 && __hlt2(q, p) == Pair(T(1), T(0)) && !__hbge2(q, p));
  assert(__hcmadd(p, p, p) == Pair(T(-12.25F), T(-16)) && h2floor(p) == Pair(T(1), b));

  __shared__ volatile T cells[2];
  cells[0] = b;
  cells[1] = cells[0];
  assert(T(cells[1]) == b);

  __shared__ Pair total;
  total = p;
  atomicAdd(&total, p);
  assert(atomicAdd(&total.x, a) == T(3) && total == Pair(T(4.5F), T(-8)));
}

extern "C" __global__ void narrow(int one) {
  check_arithmetic<half, half2>(one);
  check_arithmetic<nv_bfloat16, nv_bfloat162>(one);
  // The product is a tie, which only the addend breaks. A float would lose it.
  assert(float(__hfma(nv_bfloat16(17 * one), nv_bfloat16(17), nv_bfloat16(1e-30F))) == 290);
  assert(float(__hfma(half(3 * one), half(683), CUDART_MIN_DENORM_FP16)) == 2050);

  // Registers have no alignment.
  char bytes[9] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
  assert(*reinterpret_cast<short*>(bytes + one) + *reinterpret_cast<short*>(bytes + 2 * one) ==
         0x0503);
}
