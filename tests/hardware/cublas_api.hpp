#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// Declarations of what is used in libcublasLt, so that this builds without it. A test holds each of
// them against cublasLt.h.

namespace stoker::hardware::cublas {

enum class Status : int { success = 0 };
enum class Type : int { f32 = 0, f16 = 2, bf16 = 14, f8e4m3 = 28 };
enum class Compute : int { f32 = 68 };
enum class Operation : int { transposed = 1 };
enum class Scaling : int { per_128 = 4, per_128x128 = 5 };

enum class ProductAttribute : int {
  operation_a = 3,
  scales_a = 17,
  scales_b = 18,
  scaling_a = 31,
  scaling_b = 32,
};
enum class LayoutAttribute : int { batch_count = 5, batch_stride = 6 };
enum class PreferenceAttribute : int { workspace_bytes = 1 };

struct Algorithm {
  std::array<std::uint64_t, 8> data;
};

struct Choice {
  Algorithm algorithm;
  std::size_t workspace_bytes;
  Status state;
  float waves;
  std::array<int, 4> reserved;
};

using Handle = void*;

// Name and parameters.
#define STOKER_CUBLAS_FUNCTIONS(X)                                                               \
  X(cublasLtCreate, Handle*)                                                                     \
  X(cublasLtMatmulDescCreate, Handle*, Compute, Type)                                            \
  X(cublasLtMatmulDescSetAttribute, Handle, ProductAttribute, const void*, std::size_t)          \
  X(cublasLtMatrixLayoutCreate, Handle*, Type, std::uint64_t, std::uint64_t, std::int64_t)       \
  X(cublasLtMatrixLayoutSetAttribute, Handle, LayoutAttribute, const void*, std::size_t)         \
  X(cublasLtMatmulPreferenceCreate, Handle*)                                                     \
  X(cublasLtMatmulPreferenceSetAttribute, Handle, PreferenceAttribute, const void*, std::size_t) \
  X(cublasLtMatmulAlgoGetHeuristic, Handle, Handle, Handle, Handle, Handle, Handle, Handle, int, \
    Choice*, int*)                                                                               \
  X(cublasLtMatmul, Handle, Handle, const void*, const void*, Handle, const void*, Handle,       \
    const void*, const void*, Handle, void*, Handle, const Algorithm*, void*, std::size_t, Handle)

}  // namespace stoker::hardware::cublas
