#pragma once

// Stoker's own headers leave some keywords to the CPU back end's rewriter. For Clang, in
// `stoker check` and in clangd, they become annotations.

#undef __global__
#undef __noinline__
#undef __shared__
#undef __ubuf__
#define __global__ __attribute__((annotate("stoker.kernel")))
#define __noinline__
#define __shared__ __attribute__((annotate("stoker.shared")))
#define __ubuf__
#define __stoker_traits__(...) __attribute__((annotate("stoker.traits", __VA_ARGS__)))
