// bisheng's keywords for the system's compiler. Each leaves a mark that the stand-in finds again in
// the object: protected visibility for a kernel, and its kind in the alignment of its code.

#undef __global__
#undef __mix__
#undef __vector__
#undef __cube__
#define __global__ __attribute__((visibility("protected"), used))
#define __aicpu__ __attribute__((aligned(1 << 5)))
#define __vector__ __attribute__((aligned(1 << 6)))
#define __cube__ __attribute__((aligned(1 << 7)))
#define __mix__(cube, vector) __attribute__((aligned(1 << (7 + 3 * (cube) + (vector)))))

#define __aicore__
#define __gm__
#define __ubuf__
#define __simd_vf__
