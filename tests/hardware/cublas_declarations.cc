// Compiles only if the declarations of tests/hardware agree with the toolkit's.

#include <cublasLt.h>

#include "tests/hardware/cublas_api.hpp"
#include "tests/support/declarations.hpp"

using namespace stoker::hardware::cublas;

#define CHECK_FUNCTION(name, ...) \
  static_assert(same_call((Status (*)(__VA_ARGS__)) nullptr, decltype(&name){}), #name);
STOKER_CUBLAS_FUNCTIONS(CHECK_FUNCTION)

SAME(Status::success, CUBLAS_STATUS_SUCCESS);
SAME(Type::f32, CUDA_R_32F);
SAME(Type::f16, CUDA_R_16F);
SAME(Type::bf16, CUDA_R_16BF);
SAME(Type::f8e4m3, CUDA_R_8F_E4M3);
SAME(Compute::f32, CUBLAS_COMPUTE_32F);
SAME(Operation::transposed, CUBLAS_OP_T);
SAME(Scaling::per_128, CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F);
SAME(Scaling::per_128x128, CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F);
SAME(ProductAttribute::operation_a, CUBLASLT_MATMUL_DESC_TRANSA);
SAME(ProductAttribute::scales_a, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER);
SAME(ProductAttribute::scales_b, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER);
SAME(ProductAttribute::scaling_a, CUBLASLT_MATMUL_DESC_A_SCALE_MODE);
SAME(ProductAttribute::scaling_b, CUBLASLT_MATMUL_DESC_B_SCALE_MODE);
SAME(LayoutAttribute::batch_count, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
SAME(LayoutAttribute::batch_stride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
SAME(PreferenceAttribute::workspace_bytes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
SAME(offsetof(Choice, algorithm), offsetof(cublasLtMatmulHeuristicResult_t, algo));
