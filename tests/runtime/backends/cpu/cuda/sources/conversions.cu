// Compiled twice: for the CPU back end, and into the test against NVIDIA's own headers.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>
#include <string.h>

struct Results {
  struct Item {
    int line;
    unsigned long long bits;
  };

  template <typename T>
  __host__ __device__ void add(int line, T value) {
    items[count] = {line, 0};
    memcpy(&items[count++].bits, &value, sizeof(T));
  }

  int count;
  Item items[160];
};

#define ADD(value) out.add(__LINE__, value)
#define ADD_MODES(name, x) \
  ADD(name##_rn(x)), ADD(name##_rz(x)), ADD(name##_ru(x)), ADD(name##_rd(x))

template <typename T>
__host__ __device__ void through(Results& out, double real, long long integer) {
  const T x(real);
  ADD(x);
  ADD(T(static_cast<float>(real)));
  ADD(T(static_cast<short>(integer)));
  ADD(static_cast<__half>(static_cast<float>(x)));
  ADD(static_cast<int>(x));
  ADD(static_cast<unsigned char>(x));
  ADD(static_cast<bool>(x));
}

// `integer` also gives the bits of the narrow inputs.
__host__ __device__ inline void convert(Results& out, double real, long long integer) {
  const float f = static_cast<float>(real);
  const __half h = __half_raw{static_cast<unsigned short>(integer)};
  const __nv_bfloat16 b = __nv_bfloat16_raw{static_cast<unsigned short>(integer)};
  const auto byte = static_cast<unsigned char>(integer);
  out.count = 0;
  // NVIDIA's host code keeps a bit of a double NaN's payload in e5m2. The model has one NaN.
  const unsigned long long canonical_nan = 0x7fffffffffffffff;
  if (real != real) memcpy(&real, &canonical_nan, sizeof(real));

  through<__half>(out, real, integer);
  through<__nv_bfloat16>(out, real, integer);
  through<__nv_fp8_e4m3>(out, real, integer);
  through<__nv_fp8_e5m2>(out, real, integer);
  through<__nv_fp8_e8m0>(out, real, integer);
  ADD_MODES(__float2half, f);
  ADD_MODES(__float2bfloat16, f);
  ADD_MODES(__ll2half, integer);
  ADD_MODES(__int2half, static_cast<int>(integer));
  ADD(__ll2bfloat16_rn(integer));
  ADD(__ull2bfloat16_rn(integer));
  ADD(__half2float(h));
  ADD(__bfloat162float(b));
  ADD(__half2short_rz(h));
  ADD(__half2ull_rz(h));
  ADD(__bfloat162uint_rz(b));
  ADD(__bfloat162ll_rz(b));

  const __half g = __float2half(f);
  ADD(h + g), ADD(h - g), ADD(h * g), ADD(h / g);
  ADD(__hmax(h, g)), ADD(__hmin_nan(h, g)), ADD(h < g), ADD(h != g);
  const __nv_bfloat16 c = __float2bfloat16(f);
  ADD(b + c), ADD(b - c), ADD(b * c), ADD(b / c);

  ADD(__nv_cvt_double_to_fp8(real, __NV_NOSAT, __NV_E4M3));
  ADD(__nv_cvt_float_to_fp8(f, __NV_NOSAT, __NV_E5M2));
  ADD(__nv_cvt_halfraw_to_fp8(h, __NV_SATFINITE, __NV_E4M3));
  ADD(__nv_cvt_bfloat16raw_to_fp8(b, __NV_SATFINITE, __NV_E5M2));
  ADD(__nv_cvt_fp8_to_halfraw(byte, __NV_E4M3));
  ADD(__nv_cvt_fp8x2_to_halfraw2(static_cast<unsigned short>(integer), __NV_E5M2));
  ADD(__nv_fp8x2_e4m3(__half2(h, g)));
  ADD(__nv_fp8x4_e5m2(make_float4(f, 1, -f, 3)));
  ADD(static_cast<float2>(__nv_fp8x2_e4m3(make_float2(2, f))));

  ADD(__nv_cvt_float_to_e8m0(f, __NV_NOSAT, cudaRoundZero));
  ADD(__nv_cvt_double_to_e8m0(real, __NV_NOSAT, cudaRoundPosInf));
  ADD(__nv_cvt_bfloat16raw_to_e8m0(b, __NV_SATFINITE, cudaRoundZero));
  ADD(__nv_cvt_e8m0_to_bf16raw(byte));

  ADD(__nv_fp4_e2m1(real));
  ADD(static_cast<float>(__nv_fp4_e2m1(h)));
  ADD(__nv_cvt_float_to_fp4(f, __NV_E2M1, cudaRoundZero));
  ADD(__nv_cvt_bfloat16raw_to_fp4(b, __NV_E2M1, cudaRoundNearest));
  ADD(__nv_cvt_fp4x2_to_halfraw2(byte, __NV_E2M1));
  ADD(__nv_fp4x4_e2m1(make_float4(f, 1, -f, 3)));
}

#ifdef __CUDACC__
extern "C" __global__ void convert_all(Results* out, const double* reals,
                                       const long long* integers) {
  convert(out[blockIdx.x], reals[blockIdx.x], integers[blockIdx.x]);
}
#endif
