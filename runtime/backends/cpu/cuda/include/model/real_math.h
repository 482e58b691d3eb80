#pragma once

// Functions of float and double beyond the C library's. The fast approximations, such as __expf,
// are the accurate functions here.

#include "rounding.h"

// C++'s overloads for float. As templates they give way to those of <cmath>, if that is included.
#define STOKER_HOST_IF_FLOAT typename T, stoker_host::If<stoker_host::kIsOneOf<T, float>> = 0
#define STOKER_HOST_FLOAT_1(name) \
  template <STOKER_HOST_IF_FLOAT> \
  auto name(T x) {                \
    return ::name##f(x);          \
  }
#define STOKER_HOST_FLOAT_2(name, Second) \
  template <STOKER_HOST_IF_FLOAT>         \
  T name(T x, Second y) {                 \
    return ::name##f(x, y);               \
  }

// Some C libraries declare these names too, so they have C's linkage.
extern "C" {

inline float fmaxf(float a, float b) noexcept { return stoker_host::larger(a, b); }
inline float fminf(float a, float b) noexcept { return stoker_host::smaller(a, b); }
inline double rsqrt(double x) noexcept { return 1 / sqrt(x); }
inline double rcbrt(double x) noexcept { return 1 / cbrt(x); }
inline double rhypot(double x, double y) noexcept { return 1 / hypot(x, y); }
inline double normcdf(double x) noexcept { return erfc(-x * M_SQRT1_2) / 2; }

// Newton's method on log(erfc), which is concave, so from this start it closes in from above.
inline double erfcinv(double y) noexcept {
  if (y > 1) return -erfcinv(2 - y);
  double x = sqrt(-log(y));
  for (int step = 0; step < 8 && y > 0; ++step) {
    const double tail = erfc(x);
    x += log(tail / y) * tail * exp(x * x) / M_2_SQRTPI;
  }
  return x;
}
inline double erfinv(double y) noexcept {
  const double x = copysign(erfcinv(1 - fabs(y)), y);
  return fabs(y) < 0.5 ? x - (erf(x) - y) * exp(x * x) / M_2_SQRTPI : x;
}
inline double normcdfinv(double p) noexcept { return -M_SQRT2 * erfcinv(2 * p); }

// The argument is reduced exactly, so whole and half turns give exact results.
inline double sinpi(double x) noexcept {
  const double turn = remainder(x, 2);
  const double folded = fabs(turn) > 0.5 ? copysign(1, turn) - turn : turn;
  return folded == 0 ? copysign(0, x) : sin(M_PI * folded);
}
inline double cospi(double x) noexcept { return sinpi(0.5 - fabs(remainder(x, 2))); }

inline float rsqrtf(float x) noexcept { return rsqrt(x); }
inline float rcbrtf(float x) noexcept { return rcbrt(x); }
inline float rhypotf(float x, float y) noexcept { return rhypot(x, y); }
inline float normcdff(float x) noexcept { return normcdf(x); }
inline float normcdfinvf(float p) noexcept { return normcdfinv(p); }
inline float erfinvf(float y) noexcept { return erfinv(y); }
inline float erfcinvf(float y) noexcept { return erfcinv(y); }
inline float sinpif(float x) noexcept { return sinpi(x); }
inline float cospif(float x) noexcept { return cospi(x); }

inline float __expf(float x) noexcept { return expf(x); }
inline float __exp10f(float x) noexcept { return exp10f(x); }
inline float __logf(float x) noexcept { return logf(x); }
inline float __log2f(float x) noexcept { return log2f(x); }
inline float __log10f(float x) noexcept { return log10f(x); }
inline float __powf(float x, float y) noexcept { return powf(x, y); }
inline float __sinf(float x) noexcept { return sinf(x); }
inline float __cosf(float x) noexcept { return cosf(x); }
inline float __tanf(float x) noexcept { return tanf(x); }
inline float __tanhf(float x) noexcept { return tanhf(x); }
inline void __sincosf(float x, float* sine, float* cosine) noexcept { sincosf(x, sine, cosine); }

}  // extern "C"

inline void sincospi(double x, double* sine, double* cosine) {
  *sine = sinpi(x), *cosine = cospi(x);
}
inline void sincospif(float x, float* sine, float* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
inline void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline float norm3df(float x, float y, float z) { return hypot(hypot(x, y), z); }
inline float rnorm3df(float x, float y, float z) { return rhypot(hypot(x, y), z); }
inline float fdividef(float x, float y) { return x / y; }
inline float __fdividef(float x, float y) { return x / y; }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }

inline float min(float a, float b) { return fminf(a, b); }
inline float max(float a, float b) { return fmaxf(a, b); }
inline double min(double a, double b) { return stoker_host::smaller(a, b); }
inline double max(double a, double b) { return stoker_host::larger(a, b); }
inline double min(float a, double b) { return min(double{a}, b); }
inline double max(float a, double b) { return max(double{a}, b); }
inline double min(double a, float b) { return min(b, a); }
inline double max(double a, float b) { return max(b, a); }

// clang-format off
STOKER_HOST_FLOAT_1(acos) STOKER_HOST_FLOAT_1(acosh) STOKER_HOST_FLOAT_1(asin)
STOKER_HOST_FLOAT_1(asinh) STOKER_HOST_FLOAT_1(atan) STOKER_HOST_FLOAT_1(atanh)
STOKER_HOST_FLOAT_1(cbrt) STOKER_HOST_FLOAT_1(ceil) STOKER_HOST_FLOAT_1(cos)
STOKER_HOST_FLOAT_1(cosh) STOKER_HOST_FLOAT_1(cospi) STOKER_HOST_FLOAT_1(erf)
STOKER_HOST_FLOAT_1(erfc) STOKER_HOST_FLOAT_1(exp) STOKER_HOST_FLOAT_1(exp10)
STOKER_HOST_FLOAT_1(exp2) STOKER_HOST_FLOAT_1(expm1) STOKER_HOST_FLOAT_1(fabs)
STOKER_HOST_FLOAT_1(floor) STOKER_HOST_FLOAT_1(ilogb) STOKER_HOST_FLOAT_1(lgamma)
STOKER_HOST_FLOAT_1(llrint) STOKER_HOST_FLOAT_1(llround) STOKER_HOST_FLOAT_1(log)
STOKER_HOST_FLOAT_1(log10) STOKER_HOST_FLOAT_1(log1p) STOKER_HOST_FLOAT_1(log2)
STOKER_HOST_FLOAT_1(logb) STOKER_HOST_FLOAT_1(lrint) STOKER_HOST_FLOAT_1(lround)
STOKER_HOST_FLOAT_1(nearbyint) STOKER_HOST_FLOAT_1(normcdf) STOKER_HOST_FLOAT_1(rcbrt)
STOKER_HOST_FLOAT_1(rint) STOKER_HOST_FLOAT_1(round) STOKER_HOST_FLOAT_1(rsqrt)
STOKER_HOST_FLOAT_1(sin) STOKER_HOST_FLOAT_1(sinh) STOKER_HOST_FLOAT_1(sinpi)
STOKER_HOST_FLOAT_1(sqrt) STOKER_HOST_FLOAT_1(tan) STOKER_HOST_FLOAT_1(tanh)
STOKER_HOST_FLOAT_1(tgamma) STOKER_HOST_FLOAT_1(trunc)
STOKER_HOST_FLOAT_2(atan2, T) STOKER_HOST_FLOAT_2(copysign, T) STOKER_HOST_FLOAT_2(fdim, T)
STOKER_HOST_FLOAT_2(fmax, T) STOKER_HOST_FLOAT_2(fmin, T) STOKER_HOST_FLOAT_2(fmod, T)
STOKER_HOST_FLOAT_2(hypot, T) STOKER_HOST_FLOAT_2(nextafter, T) STOKER_HOST_FLOAT_2(pow, T)
STOKER_HOST_FLOAT_2(remainder, T) STOKER_HOST_FLOAT_2(frexp, int*) STOKER_HOST_FLOAT_2(ldexp, int)
STOKER_HOST_FLOAT_2(modf, float*) STOKER_HOST_FLOAT_2(scalbn, int)

template <STOKER_HOST_IF_FLOAT> T fma(T x, T y, T z) { return fmaf(x, y, z); }
// clang-format on

template <typename T, stoker_host::If<stoker_host::kIsOneOf<T, long, long long, float, double>> = 0>
T abs(T x) {
  return x == 0 ? 0 : x < 0 ? -x : x;
}

// C has these as macros.
#undef isfinite
#undef isinf
#undef isnan
#undef signbit
#define STOKER_HOST_CLASSIFY(name)                                    \
  template <typename T, stoker_host::If<stoker_host::kIsReal<T>> = 0> \
  bool name(T x) {                                                    \
    return __builtin_##name(x);                                       \
  }
STOKER_HOST_CLASSIFY(isfinite)
STOKER_HOST_CLASSIFY(isinf)
STOKER_HOST_CLASSIFY(isnan)
STOKER_HOST_CLASSIFY(signbit)

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) {
  return __builtin_bit_cast(double, int2{low, high});
}

// A product of floats is exact as a double, and a quotient or a root is near enough to round again.
#define STOKER_HOST_ROUNDED_ARITHMETIC(suffix, mode, ...)                                         \
  inline float __double2float##suffix(double x) { return stoker_host::to_float(x, mode); }        \
  inline float __fmaf##suffix(float x, float y, float z) {                                        \
    return __double2float##suffix(stoker_host::odd_sum(double{x} * y, z, mode));                  \
  }                                                                                               \
  inline float __fadd##suffix(float x, float y) { return stoker_host::float_sum(x, y, mode); }    \
  inline float __fsub##suffix(float x, float y) { return __fadd##suffix(x, -y); }                 \
  inline float __fmul##suffix(float x, float y) { return __double2float##suffix(double{x} * y); } \
  inline float __fdiv##suffix(float x, float y) { return __double2float##suffix(double{x} / y); } \
  inline float __frcp##suffix(float x) { return __fdiv##suffix(1, x); }                           \
  inline float __fsqrt##suffix(float x) { return __double2float##suffix(sqrt(double{x})); }
STOKER_HOST_EACH_MODE(STOKER_HOST_ROUNDED_ARITHMETIC, )

#define STOKER_HOST_INTEGER_CONVERSIONS(suffix, mode, name, T)                                     \
  inline T __float2##name##suffix(float x) { return stoker_host::to_integer<T>(x, mode); }         \
  inline T __double2##name##suffix(double x) { return stoker_host::to_integer<T>(x, mode, true); } \
  inline float __##name##2float##suffix(T x) {                                                     \
    return stoker_host::to_float(stoker_host::odd_double(x), mode);                                \
  }
STOKER_HOST_EACH_MODE(STOKER_HOST_INTEGER_CONVERSIONS, int, int)
STOKER_HOST_EACH_MODE(STOKER_HOST_INTEGER_CONVERSIONS, uint, unsigned)
STOKER_HOST_EACH_MODE(STOKER_HOST_INTEGER_CONVERSIONS, ll, long long)
STOKER_HOST_EACH_MODE(STOKER_HOST_INTEGER_CONVERSIONS, ull, unsigned long long)

inline double __int2double_rn(int x) { return x; }
inline double __uint2double_rn(unsigned x) { return x; }
inline double __ll2double_rn(long long x) { return x; }
inline double __ull2double_rn(unsigned long long x) { return x; }
inline double __dadd_rn(double x, double y) { return x + y; }
inline double __dsub_rn(double x, double y) { return x - y; }
inline double __dmul_rn(double x, double y) { return x * y; }
inline double __ddiv_rn(double x, double y) { return x / y; }
inline double __drcp_rn(double x) { return 1 / x; }
inline double __dsqrt_rn(double x) { return sqrt(x); }
inline double __fma_rn(double x, double y, double z) { return fma(x, y, z); }
