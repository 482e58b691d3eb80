#pragma once

// What __half and __nv_bfloat16 have in common. Their arithmetic is friends of a template, which
// cost no compile time until they are called. A float holds enough bits to round a sum, product,
// quotient or root twice.

#include "../cuda_runtime.h"

namespace stoker_host {

template <typename T, typename Raw, const Format& kFormat>
class Float16 {
 public:
  Float16() = default;
  constexpr Float16(const Raw& raw) : bits_(raw.x) {}
  Float16(double x) : bits_(encode(kFormat, x)) {}
  Float16(float x) : Float16(double{x}) {}
  template <typename Integer, If<kIsInteger<Promoted<Integer>>> = 0>
  Float16(Integer x) : Float16(odd_double(+x)) {}
  template <typename Other, typename OtherRaw, const Format& kOtherFormat>
  explicit Float16(const Float16<Other, OtherRaw, kOtherFormat>& x) : Float16(x.value()) {}

  constexpr operator Raw() const { return {bits_}; }
  operator Raw() const volatile { return {bits_}; }
  operator float() const { return decode(kFormat, bits_); }
  template <typename Integer, If<kIsInteger<Integer>> = 0>
  operator Integer() const {
    return to_integer<Integer>(value());
  }
  explicit operator bool() const { return value() != 0; }
  explicit operator double() const { return value(); }

  static T rounded(double x, cudaRoundMode mode) {
    return Raw{static_cast<unsigned short>(encode(kFormat, x, mode))};
  }

#define STOKER_HOST_ARITHMETIC(op, name)                                          \
  friend T operator op(const T& a, const T& b) { return a.value() op b.value(); } \
  friend T& operator op## = (T & a, const T& b) { return a = a op b; }            \
  friend T name(T a, T b) { return a op b; }                                      \
  friend T name##_rn(T a, T b) { return a op b; }                                 \
  friend T name##_sat(T a, T b) { return __saturatef((a op b).value()); }
  STOKER_HOST_ARITHMETIC(+, __hadd)
  STOKER_HOST_ARITHMETIC(-, __hsub)
  STOKER_HOST_ARITHMETIC(*, __hmul)
  STOKER_HOST_ARITHMETIC(/, __hdiv)
#undef STOKER_HOST_ARITHMETIC

  // The names that end in u are also true for a NaN.
#define STOKER_HOST_COMPARISON(op, name)                                             \
  friend bool operator op(const T& a, const T& b) { return a.value() op b.value(); } \
  friend bool name(T a, T b) { return a op b && !unordered(a, b); }                  \
  friend bool name##u(T a, T b) { return a op b || unordered(a, b); }
  STOKER_HOST_COMPARISON(==, __heq)
  STOKER_HOST_COMPARISON(!=, __hne)
  STOKER_HOST_COMPARISON(<, __hlt)
  STOKER_HOST_COMPARISON(<=, __hle)
  STOKER_HOST_COMPARISON(>, __hgt)
  STOKER_HOST_COMPARISON(>=, __hge)
#undef STOKER_HOST_COMPARISON

  friend T operator+(const T& a) { return a; }
  friend T operator-(const T& a) { return -a.value(); }
  friend T& operator++(T& a) { return a += T(1); }
  friend T& operator--(T& a) { return a -= T(1); }
  friend T operator++(T& a, int) { return replace(a, a + T(1)); }
  friend T operator--(T& a, int) { return replace(a, a - T(1)); }

  friend T __hneg(T a) { return -a; }
  friend T __habs(T a) { return fabsf(a.value()); }
  friend bool __hisnan(T a) { return unordered(a, a); }
  friend int __hisinf(T a) { return !__builtin_isinf(a.value()) ? 0 : a.value() < 0 ? -1 : 1; }
  friend T __hmax(T a, T b) { return larger(a.value(), b.value()); }
  friend T __hmin(T a, T b) { return smaller(a.value(), b.value()); }
  friend T __hmax_nan(T a, T b) { return unordered(a, b) ? T(NAN) : __hmax(a, b); }
  friend T __hmin_nan(T a, T b) { return unordered(a, b) ? T(NAN) : __hmin(a, b); }
  friend T __hfma(T a, T b, T c) { return odd_sum(double{a.value()} * b.value(), c.value()); }
  friend T __hfma_sat(T a, T b, T c) { return __saturatef(__hfma(a, b, c).value()); }
  friend T __hfma_relu(T a, T b, T c) { return __hmax_nan(__hfma(a, b, c), T(0)); }

  // Calls `define(name, function of a double x)` for each function of one number.
#define STOKER_HOST_FLOAT16_FUNCTIONS(define)                                                    \
  define(ceil, ceil(x)) define(cos, cos(x)) define(exp, exp(x)) define(exp10, exp10(x))          \
      define(exp2, exp2(x)) define(floor, floor(x)) define(log, log(x)) define(log10, log10(x))  \
          define(log2, log2(x)) define(rcp, 1 / x) define(rint, rint(x)) define(rsqrt, rsqrt(x)) \
              define(sin, sin(x)) define(sqrt, sqrt(x)) define(tanh, tanh(x))                    \
                  define(tanh_approx, tanh(x)) define(trunc, trunc(x))
#define STOKER_HOST_FUNCTION(name, result) \
  friend T h##name(T a) {                  \
    const double x = a.value();            \
    return result;                         \
  }
  STOKER_HOST_FLOAT16_FUNCTIONS(STOKER_HOST_FUNCTION)
#undef STOKER_HOST_FUNCTION

  float value() const { return decode(kFormat, bits_); }
  static bool unordered(T a, T b) { return __builtin_isunordered(a.value(), b.value()); }
  static T replace(T& a, T b) {
    const T before = a;
    a = b;
    return before;
  }

 protected:
  unsigned short bits_;
};

// Two of them, each handled alone.
template <typename P, typename T, typename Raw>
struct alignas(4) Float16Pair {
  Float16Pair() = default;
  constexpr Float16Pair(const T& x, const T& y) : x(x), y(y) {}
  Float16Pair(const Raw& raw) : x(__builtin_bit_cast(T, raw.x)), y(__builtin_bit_cast(T, raw.y)) {}
  operator Raw() const { return __builtin_bit_cast(Raw, *this); }

#define STOKER_HOST_EACH_1(name, scalar) \
  friend P name(P a) { return {scalar(a.x), scalar(a.y)}; }
#define STOKER_HOST_EACH_2(name, scalar) \
  friend P name(P a, P b) { return {scalar(a.x, b.x), scalar(a.y, b.y)}; }
#define STOKER_HOST_EACH_3(name, scalar) \
  friend P name(P a, P b, P c) { return {scalar(a.x, b.x, c.x), scalar(a.y, b.y, c.y)}; }
#define STOKER_HOST_ARITHMETIC(op, name)                                            \
  friend P operator op(const P& a, const P& b) { return {a.x op b.x, a.y op b.y}; } \
  friend P& operator op## = (P & a, const P& b) { return a = a op b; }              \
  STOKER_HOST_EACH_2(name##2, name)                                                 \
  STOKER_HOST_EACH_2(name##2_rn, name)                                              \
  STOKER_HOST_EACH_2(name##2_sat, name##_sat)
#define STOKER_HOST_TEST(name)                                                                   \
  friend P __h##name##2(P a, P b) { return {T(+__h##name(a.x, b.x)), T(+__h##name(a.y, b.y))}; } \
  friend bool __hb##name##2(P a, P b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }     \
  friend unsigned __h##name##2_mask(P a, P b) {                                                  \
    return (__h##name(a.x, b.x) ? 0xffffU : 0) | (__h##name(a.y, b.y) ? 0xffff0000U : 0);        \
  }
#define STOKER_HOST_COMPARISON(op, name, test)                           \
  friend bool operator op(const P& a, const P& b) { return test(a, b); } \
  STOKER_HOST_TEST(name)                                                 \
  STOKER_HOST_TEST(name##u)
#define STOKER_HOST_FUNCTION(name, result) STOKER_HOST_EACH_1(h2##name, h##name)

  STOKER_HOST_ARITHMETIC(+, __hadd)
  STOKER_HOST_ARITHMETIC(-, __hsub)
  STOKER_HOST_ARITHMETIC(*, __hmul)
  STOKER_HOST_ARITHMETIC(/, __hdiv)
  STOKER_HOST_COMPARISON(==, eq, __hbeq2)
  STOKER_HOST_COMPARISON(!=, ne, __hbneu2)
  STOKER_HOST_COMPARISON(<, lt, __hblt2)
  STOKER_HOST_COMPARISON(<=, le, __hble2)
  STOKER_HOST_COMPARISON(>, gt, __hbgt2)
  STOKER_HOST_COMPARISON(>=, ge, __hbge2)
  STOKER_HOST_FLOAT16_FUNCTIONS(STOKER_HOST_FUNCTION)
  STOKER_HOST_EACH_1(__hneg2, __hneg)
  STOKER_HOST_EACH_1(__habs2, __habs)
  STOKER_HOST_EACH_2(__h2div, __hdiv)
  STOKER_HOST_EACH_2(__hmax2, __hmax)
  STOKER_HOST_EACH_2(__hmin2, __hmin)
  STOKER_HOST_EACH_2(__hmax2_nan, __hmax_nan)
  STOKER_HOST_EACH_2(__hmin2_nan, __hmin_nan)
  STOKER_HOST_EACH_3(__hfma2, __hfma)
  STOKER_HOST_EACH_3(__hfma2_sat, __hfma_sat)
  STOKER_HOST_EACH_3(__hfma2_relu, __hfma_relu)
#undef STOKER_HOST_ARITHMETIC
#undef STOKER_HOST_COMPARISON
#undef STOKER_HOST_FUNCTION

  friend P operator+(const P& a) { return a; }
  friend P operator-(const P& a) { return __hneg2(a); }
  friend P __hisnan2(P a) { return __hneu2(a, a); }
  // Each pair is a complex number.
  friend P __hcmadd(P a, P b, P c) {
    return {__hfma(-a.y, b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};
  }
  friend float __low2float(P a) { return a.x; }
  friend float __high2float(P a) { return a.y; }
  friend P __lowhigh2highlow(P a) { return {a.y, a.x}; }

  T x, y;
};

}  // namespace stoker_host

#define STOKER_HOST_FLOAT16_FROM_FLOAT(suffix, mode, name, T) \
  inline T __float2##name##suffix(float x) { return T::rounded(x, mode); }

#define STOKER_HOST_FLOAT16_INTEGER(suffix, mode, name, T, integer, Integer) \
  inline T __##integer##2##name##suffix(Integer x) {                         \
    return T::rounded(stoker_host::odd_double(x), mode);                     \
  }                                                                          \
  inline Integer __##name##2##integer##suffix(T x) {                         \
    return stoker_host::to_integer<Integer>(x.value(), mode);                \
  }

// The type T, its pair T2, and the functions that have `name` in theirs.
#define STOKER_HOST_FLOAT16(name, T, format)                                          \
  struct alignas(2) T##_raw {                                                         \
    unsigned short x;                                                                 \
  };                                                                                  \
  struct alignas(4) T##2_raw { unsigned short x, y; };                                \
  struct T : stoker_host::Float16<T, T##_raw, stoker_host::format> {                  \
    using Float16::Float16;                                                           \
    T() = default;                                                                    \
    template <typename U, stoker_host::If<stoker_host::kIsOneOf<U, T>> = 0>           \
    void operator=(const volatile U& x) volatile {                                    \
      bits_ = x.bits_;                                                                \
    }                                                                                 \
  };                                                                                  \
  struct T##2 : stoker_host::Float16Pair<T##2, T, T##2_raw> {                         \
    using Float16Pair::Float16Pair;                                                   \
    T##2() = default;                                                                 \
  };                                                                                  \
  inline T __float2##name(float x) { return x; }                                      \
  inline T __double2##name(double x) { return x; }                                    \
  inline float __##name##2float(T x) { return x; }                                    \
  inline signed char __##name##2char_rz(T x) { return x; }                            \
  inline unsigned char __##name##2uchar_rz(T x) { return x; }                         \
  inline short __##name##_as_short(T x) { return __builtin_bit_cast(short, x); }      \
  inline unsigned short __##name##_as_ushort(T x) { return __##name##_as_short(x); }  \
  inline T __ushort_as_##name(unsigned short x) { return T##_raw{x}; }                \
  inline T __short_as_##name(short x) { return __ushort_as_##name(x); }               \
  inline T##2 make_##name##2(T x, T y) { return {x, y}; }                             \
  inline T##2 __halves2##name##2(T x, T y) { return {x, y}; }                         \
  inline T##2 __##name##2##name##2(T x) { return {x, x}; }                            \
  inline T##2 __float2##name##2_rn(float x) { return {x, x}; }                        \
  inline T##2 __floats2##name##2_rn(float x, float y) { return {x, y}; }              \
  inline T##2 __float22##name##2_rn(float2 v) { return {v.x, v.y}; }                  \
  inline float2 __##name##22float2(T##2 v) { return {v.x, v.y}; }                     \
  inline T __low2##name(T##2 v) { return v.x; }                                       \
  inline T __high2##name(T##2 v) { return v.y; }                                      \
  inline T##2 __low2##name##2(T##2 v) { return {v.x, v.x}; }                          \
  inline T##2 __high2##name##2(T##2 v) { return {v.y, v.y}; }                         \
  inline T##2 __lows2##name##2(T##2 a, T##2 b) { return {a.x, b.x}; }                 \
  inline T##2 __highs2##name##2(T##2 a, T##2 b) { return {a.y, b.y}; }                \
  STOKER_HOST_EACH_MODE(STOKER_HOST_FLOAT16_FROM_FLOAT, name, T)                      \
  STOKER_HOST_EACH_MODE(STOKER_HOST_FLOAT16_INTEGER, name, T, short, short)           \
  STOKER_HOST_EACH_MODE(STOKER_HOST_FLOAT16_INTEGER, name, T, ushort, unsigned short) \
  STOKER_HOST_EACH_MODE(STOKER_HOST_FLOAT16_INTEGER, name, T, int, int)               \
  STOKER_HOST_EACH_MODE(STOKER_HOST_FLOAT16_INTEGER, name, T, uint, unsigned)         \
  STOKER_HOST_EACH_MODE(STOKER_HOST_FLOAT16_INTEGER, name, T, ll, long long)          \
  STOKER_HOST_EACH_MODE(STOKER_HOST_FLOAT16_INTEGER, name, T, ull, unsigned long long)
