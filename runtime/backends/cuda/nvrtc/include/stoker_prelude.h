#pragma once

// What nvcc gives every source unasked, and NVRTC does not. NVRTC has no C or C++ library either,
// so the other headers in this folder lead to the toolkit's libcu++.

// As libcu++ declares them under NVRTC.
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned int;
using uint64_t = unsigned long long;
using intptr_t = int64_t;
using uintptr_t = uint64_t;

using uint = unsigned int;
using ushort = unsigned short;

// libcu++ has an offsetof too, but it is no constant expression.
#define offsetof(type, member) ((::size_t)__INTADDR__(&((type*)0)->member))

#pragma nv_diag_suppress 47  // libcu++ defines these two again, without asking.
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define NAN __builtin_bit_cast(float, 0x7fc00000)

#if __CUDA_ARCH__ >= 900
inline __device__ void cudaGridDependencySynchronize() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}

inline __device__ void cudaTriggerProgrammaticLaunchCompletion() {
  asm volatile("griddepcontrol.launch_dependents;");
}
#endif
