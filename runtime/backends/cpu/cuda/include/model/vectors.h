#pragma once

// The vector types, with a device's sizes and alignments.

#define STOKER_HOST_VECTOR4(name, T, alignment) \
  struct alignas(alignment) name {              \
    T x, y, z, w;                               \
  };                                            \
  constexpr name make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }

#define STOKER_HOST_VECTORS(name, T)                                    \
  struct name##1 { T x; };                                              \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                    \
  struct name##3 { T x, y, z; };                                        \
  constexpr name##1 make_##name##1(T x) { return {x}; }                 \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }         \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  STOKER_HOST_VECTOR4(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)

#define STOKER_HOST_WIDE_VECTORS(name, T) \
  STOKER_HOST_VECTORS(name, T)            \
  STOKER_HOST_VECTOR4(name##4_16a, T, 16) \
  STOKER_HOST_VECTOR4(name##4_32a, T, 32)

STOKER_HOST_VECTORS(char, signed char)
STOKER_HOST_VECTORS(uchar, unsigned char)
STOKER_HOST_VECTORS(short, short)
STOKER_HOST_VECTORS(ushort, unsigned short)
STOKER_HOST_VECTORS(int, int)
STOKER_HOST_VECTORS(uint, unsigned)
STOKER_HOST_VECTORS(float, float)
STOKER_HOST_WIDE_VECTORS(long, long)
STOKER_HOST_WIDE_VECTORS(ulong, unsigned long)
STOKER_HOST_WIDE_VECTORS(longlong, long long)
STOKER_HOST_WIDE_VECTORS(ulonglong, unsigned long long)
STOKER_HOST_WIDE_VECTORS(double, double)

struct dim3 {
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }

  unsigned x, y, z;
};
