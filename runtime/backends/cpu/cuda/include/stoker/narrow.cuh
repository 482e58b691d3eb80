#pragma once

// The real header has PTX under these macros, so it must not see them when a source sets them.
#pragma push_macro("__CUDA_ARCH__")
#pragma push_macro("__CUDA_ARCH_FAMILY_SPECIFIC__")
#undef __CUDA_ARCH__
#undef __CUDA_ARCH_FAMILY_SPECIFIC__
#include_next <stoker/narrow.cuh>
#pragma pop_macro("__CUDA_ARCH_FAMILY_SPECIFIC__")
#pragma pop_macro("__CUDA_ARCH__")
