#pragma once

// Integer and bit intrinsics.

#include "language.h"

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }

inline unsigned long long __brevll(unsigned long long x) {
  x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
  x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
  x = (x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f);
  return __builtin_bswap64(x);
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

// The position of the `offset`-th set bit, counting from `base` upwards, or downwards if negative.
inline unsigned __fns(unsigned mask, unsigned base, int offset) {
  if (offset == 0) return base < 32 && (mask >> base & 1) != 0 ? base : ~0U;
  const int step = offset > 0 ? 1 : -1;
  for (unsigned bit = base; bit < 32; bit += step) {
    if ((mask >> bit & 1) != 0 && (offset -= step) == 0) return bit;
  }
  return ~0U;
}

namespace stoker_host {
inline unsigned long long pair(unsigned low, unsigned high) {
  return static_cast<unsigned long long>(high) << 32 | low;
}
}  // namespace stoker_host

inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) {
    result |= (stoker_host::pair(x, y) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  }
  return result;
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return stoker_host::pair(low, high) << (shift < 32 ? shift : 32) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return stoker_host::pair(low, high) >> (shift < 32 ? shift : 32);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_lc(low, high, shift % 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_rc(low, high, shift % 32);
}

inline int __mulhi(int a, int b) { return static_cast<long long>(a) * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return stoker_host::pair(a, 0) * b >> 32; }
inline long long __mul64hi(long long a, long long b) {
  return static_cast<__int128_t>(a) * b >> 64;
}
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<__uint128_t>(a) * b >> 64;
}
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mul24(int a, int b) {
  return static_cast<long long>(static_cast<int>(a * 256U) >> 8) *
         (static_cast<int>(b * 256U) >> 8);
}

inline int __hadd(int a, int b) { return (static_cast<long long>(a) + b) >> 1; }
inline int __rhadd(int a, int b) { return (static_cast<long long>(a) + b + 1) >> 1; }
inline unsigned __uhadd(unsigned a, unsigned b) { return (stoker_host::pair(a, 0) + b) >> 1; }
inline unsigned __urhadd(unsigned a, unsigned b) { return (stoker_host::pair(a, 0) + b + 1) >> 1; }
inline unsigned __usad(unsigned a, unsigned b, unsigned c) { return (a > b ? a - b : b - a) + c; }
inline unsigned __sad(int a, int b, unsigned c) { return __usad(a ^ INT_MIN, b ^ INT_MIN, c); }

inline int __dp4a(char4 a, char4 b, int c) {
  return static_cast<unsigned>(c) + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}
inline unsigned __dp4a(uchar4 a, uchar4 b, unsigned c) {
  return c + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}
inline int __dp4a(int a, int b, int c) {
  return __dp4a(__builtin_bit_cast(char4, a), __builtin_bit_cast(char4, b), c);
}
inline unsigned __dp4a(unsigned a, unsigned b, unsigned c) {
  return __dp4a(__builtin_bit_cast(uchar4, a), __builtin_bit_cast(uchar4, b), c);
}

// A signed and an unsigned number are compared as unsigned.
#define STOKER_HOST_MIN_MAX(A, B, Result)                                               \
  inline Result min(A a, B b) { return Result(a) < Result(b) ? Result(a) : Result(b); } \
  inline Result max(A a, B b) { return Result(a) > Result(b) ? Result(a) : Result(b); }
#define STOKER_HOST_MIN_MAX_OF(Signed, Unsigned)  \
  STOKER_HOST_MIN_MAX(Signed, Signed, Signed)     \
  STOKER_HOST_MIN_MAX(Signed, Unsigned, Unsigned) \
  STOKER_HOST_MIN_MAX(Unsigned, Signed, Unsigned) \
  STOKER_HOST_MIN_MAX(Unsigned, Unsigned, Unsigned)
STOKER_HOST_MIN_MAX_OF(int, unsigned)
STOKER_HOST_MIN_MAX_OF(long, stoker_host::Exactly<unsigned long>)
STOKER_HOST_MIN_MAX_OF(stoker_host::Exactly<long long>, stoker_host::Exactly<unsigned long long>)

inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }
inline long long llmin(long long a, long long b) { return min(a, b); }
inline long long llmax(long long a, long long b) { return max(a, b); }
inline unsigned long long ullmin(unsigned long long a, unsigned long long b) { return min(a, b); }
inline unsigned long long ullmax(unsigned long long a, unsigned long long b) { return max(a, b); }
