#pragma once

// The types of eight and four bits, which convert but do no arithmetic. A Codec has the format's
// kBits, and encode() and decode() for one number.

#include "../cuda_bf16.h"

namespace stoker_host {

template <const Format& kFormat>
struct SaturatingCodec {
  static constexpr int kBits = 1 + kFormat.exponent_bits + kFormat.fraction_bits;
  static unsigned encode(double x) {
    return stoker_host::encode(kFormat, x, cudaRoundNearest, true);
  }
  static float decode(unsigned code) { return stoker_host::decode(kFormat, code); }
};

template <typename T>
constexpr bool kIsNumber = kIsReal<T> || kIsInteger<T> || kIsOneOf<T, __half, __nv_bfloat16>;

// The first of two goes in the low bits.
constexpr unsigned pack(int bits, unsigned low, unsigned high) { return high << bits | low; }

template <typename Codec, typename Storage>
struct Packed {
  template <typename T>
  static unsigned encode(T x) {
    if constexpr (kIsInteger<T>) return Codec::encode(odd_double(x));
    return Codec::encode(static_cast<double>(x));
  }
  template <typename T>
  static unsigned encode(T x, T y) {
    return pack(Codec::kBits, encode(x), encode(y));
  }
  float at(int i) const {
    return Codec::decode(__x >> i * Codec::kBits & ((1 << Codec::kBits) - 1));
  }

  Storage __x;
};

template <typename Codec, typename Storage>
struct Minifloat : Packed<Codec, Storage> {
  Minifloat() = default;
  template <typename T, If<kIsNumber<T>> = 0>
  explicit Minifloat(T x) {
    this->__x = this->encode(x);
  }

  template <typename T, If<kIsNumber<T> || kIsOneOf<T, bool>> = 0>
  explicit operator T() const {
    if constexpr (kIsInteger<T>) return to_integer<T>(this->at(0));
    return static_cast<T>(this->at(0));
  }
};

template <typename Codec, typename Storage>
struct MinifloatPair : Packed<Codec, Storage> {
  MinifloatPair() = default;
  template <typename V, If<kIsOneOf<V, float2, double2, __half2, __nv_bfloat162>> = 0>
  explicit MinifloatPair(V v) {
    this->__x = this->encode(v.x, v.y);
  }

  template <typename V, If<kIsOneOf<V, float2, __half2, __nv_bfloat162>> = 0>
  explicit operator V() const {
    return {this->at(0), this->at(1)};
  }
};

template <typename Codec, typename Storage>
struct MinifloatQuad : Packed<Codec, Storage> {
  MinifloatQuad() = default;
  template <typename V, If<kIsOneOf<V, float4, double4, double4_16a, double4_32a>> = 0>
  explicit MinifloatQuad(V v) {
    this->__x = pack(2 * Codec::kBits, this->encode(v.x, v.y), this->encode(v.z, v.w));
  }
  template <typename V, If<kIsOneOf<V, __half2, __nv_bfloat162>> = 0>
  explicit MinifloatQuad(V low, V high) : MinifloatQuad(float4{low.x, low.y, high.x, high.y}) {}

  explicit operator float4() const { return {this->at(0), this->at(1), this->at(2), this->at(3)}; }
};

}  // namespace stoker_host

#define STOKER_HOST_MINIFLOAT(name, Base, Codec, Storage) \
  struct name : stoker_host::Base<Codec, Storage> {       \
    using Base::Base;                                     \
    name() = default;                                     \
  };

// __nv_fp8_e4m3, __nv_fp8x2_e4m3 and __nv_fp8x4_e4m3, for example.
#define STOKER_HOST_MINIFLOATS(family, format, Codec)                                    \
  STOKER_HOST_MINIFLOAT(family##_##format, Minifloat, Codec, family##_storage_t)         \
  STOKER_HOST_MINIFLOAT(family##x2_##format, MinifloatPair, Codec, family##x2_storage_t) \
  STOKER_HOST_MINIFLOAT(family##x4_##format, MinifloatQuad, Codec, family##x4_storage_t)

// __nv_cvt_float_to_fp8 and the like, in terms of __nv_cvt_double_to_fp8. A and B are the types of
// the two options.
#define STOKER_HOST_NARROWING(to, family, bits, A, B, from, T, from2, T2, Number) \
  inline family##_storage_t __nv_cvt_##from##_to_##to(T x, A a, B b) {            \
    return __nv_cvt_double_to_##to(static_cast<float>(Number(x)), a, b);          \
  }                                                                               \
  inline family##x2_storage_t __nv_cvt_##from2##_to_##to##x2(T2 v, A a, B b) {    \
    return stoker_host::pack(bits, __nv_cvt_##from##_to_##to(T{v.x}, a, b),       \
                             __nv_cvt_##from##_to_##to(T{v.y}, a, b));            \
  }
#define STOKER_HOST_NARROWINGS(to, family, bits, A, B, bfloat16_pair)                          \
  inline family##x2_storage_t __nv_cvt_double2_to_##to##x2(double2 v, A a, B b) {              \
    return stoker_host::pack(bits, __nv_cvt_double_to_##to(v.x, a, b),                         \
                             __nv_cvt_double_to_##to(v.y, a, b));                              \
  }                                                                                            \
  STOKER_HOST_NARROWING(to, family, bits, A, B, float, float, float2, float2, float)           \
  STOKER_HOST_NARROWING(to, family, bits, A, B, halfraw, __half_raw, halfraw2, __half2_raw,    \
                        __half)                                                                \
  STOKER_HOST_NARROWING(to, family, bits, A, B, bfloat16raw, __nv_bfloat16_raw, bfloat16_pair, \
                        __nv_bfloat162_raw, __nv_bfloat16)
