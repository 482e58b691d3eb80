#include "tests/hardware/cublas.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include <stoker/error.hpp>

#include "tests/hardware/cublas_api.hpp"

namespace stoker::hardware {
namespace {

using namespace cublas;

// What NVIDIA advises for Hopper and later.
constexpr std::uint64_t kWorkspaceBytes = 32 << 20;

void* open_library() {
  std::vector<std::string> directories = {""};
  for (const char* root : {static_cast<const char*>(std::getenv("CUDA_HOME")), "/usr/local/cuda"}) {
    if (root != nullptr)
      directories.insert(directories.end(),
                         {root + std::string("/lib64/"), root + std::string("/lib/")});
  }
  if (const char* wheels = std::getenv("CUBLAS_WHEELS")) {
    for (const char* package : {"cu13", "cublas"})
      directories.push_back(fmt::format("{}/nvidia/{}/lib/", wheels, package));
  }
  for (const std::string& directory : directories) {
    for (const char* name : {"libcublasLt.so.13", "libcublasLt.so.12"}) {
      if (void* library = ::dlopen((directory + name).c_str(), RTLD_NOW)) return library;
    }
  }
  throw DriverError(
      "there is no libcublasLt.so.13 or .12; install nvidia-cublas, or set CUDA_HOME");
}

// Each function throws DriverError unless it succeeds.
template <typename... Args>
class Function {
 public:
  Function(void* library, const char* name)
      : name_(name), address_(reinterpret_cast<Status (*)(Args...)>(::dlsym(library, name))) {
    if (address_ == nullptr) throw DriverError(fmt::format("libcublasLt has no {}", name));
  }

  void operator()(Args... args) const {
    const int status = static_cast<int>(address_(args...));
    if (status != 0) throw DriverError(fmt::format("{} gives status {}", name_, status), status);
  }

 private:
  const char* name_;
  Status (*address_)(Args...);
};

struct Api {
  void* library = open_library();
#define STOKER_DECLARE(name, ...) Function<__VA_ARGS__> name{library, #name};
  STOKER_CUBLAS_FUNCTIONS(STOKER_DECLARE)
#undef STOKER_DECLARE
};

Type type_of(DType dtype) {
  switch (dtype) {
    case DType::f32:
      return Type::f32;
    case DType::f16:
      return Type::f16;
    case DType::bf16:
      return Type::bf16;
    case DType::f8e4m3:
      return Type::f8e4m3;
    default:
      throw DriverError(fmt::format("cuBLAS is not used for {}", name_of(dtype)));
  }
}

// cuBLAS is column-major, so it works out the transpose of d, and its A is our b.
CublasCall prepare(const Device& device, const Product& product, bool scales_blocks) {
  const Api api;
  const auto layout = [&](DType dtype, std::int64_t rows, std::int64_t cols) {
    Handle made = nullptr;
    api.cublasLtMatrixLayoutCreate(&made, type_of(dtype), rows, cols, rows);
    if (product.batch == 1) return made;
    const auto count = static_cast<std::int32_t>(product.batch);
    const std::int64_t stride = rows * cols;
    api.cublasLtMatrixLayoutSetAttribute(made, LayoutAttribute::batch_count, &count, sizeof count);
    api.cublasLtMatrixLayoutSetAttribute(made, LayoutAttribute::batch_stride, &stride,
                                         sizeof stride);
    return made;
  };
  Handle b = layout(product.dtype, product.k, product.n);
  Handle a = layout(product.dtype, product.k, product.m);
  Handle d = layout(product.out_dtype, product.n, product.m);

  Handle operation = nullptr;
  api.cublasLtMatmulDescCreate(&operation, Compute::f32, Type::f32);
  const auto set = [&](ProductAttribute attribute, const auto& value) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): some values are pointers.
    api.cublasLtMatmulDescSetAttribute(operation, attribute, &value, sizeof value);
  };
  set(ProductAttribute::operation_a, Operation::transposed);
  DeviceMemory scales;
  if (scales_blocks) {
    // More than any padded layout of either needs.
    const std::vector<float> ones(
        product.batch * (std::max(product.m, product.n) + 128) * (product.k / 128 + 4), 1);
    scales = device.allocate(ones.size() * sizeof(float));
    device.copy_in(scales.get(), ones.data(), ones.size() * sizeof(float));
    set(ProductAttribute::scaling_a, Scaling::per_128x128);
    set(ProductAttribute::scaling_b, Scaling::per_128);
    set(ProductAttribute::scales_a, scales.get());
    set(ProductAttribute::scales_b, scales.get());
  }

  Handle preference = nullptr;
  api.cublasLtMatmulPreferenceCreate(&preference);
  api.cublasLtMatmulPreferenceSetAttribute(preference, PreferenceAttribute::workspace_bytes,
                                           &kWorkspaceBytes, sizeof kWorkspaceBytes);
  const DeviceMemory workspace = device.allocate(kWorkspaceBytes);
  Handle library = nullptr;
  api.cublasLtCreate(&library);
  Choice choice{};
  int found = 0;
  api.cublasLtMatmulAlgoGetHeuristic(library, operation, b, a, d, d, preference, 1, &choice,
                                     &found);
  if (found == 0) throw DriverError("cuBLAS has no kernel for this product");

  const auto launch = [=, scales = scales] {
    const float one = 1;
    const float zero = 0;
    api.cublasLtMatmul(library, operation, &one, product.b, b, product.a, a, &zero, product.d, d,
                       product.d, d, &choice.algorithm, workspace.get(), kWorkspaceBytes, nullptr);
  };
  launch();  // Some refusals come only now.
  device.synchronize();
  return {product.dtype != DType::f8e4m3 ? "cuBLAS"
          : scales_blocks                ? "cuBLAS, block scales"
                                         : "cuBLAS, no scales",
          launch};
}

}  // namespace

CublasCall prepare_cublas(const Device& device, const Product& product) {
  if (product.dtype != DType::f8e4m3) return prepare(device, product, false);
  try {
    return prepare(device, product, true);
  } catch (const DriverError&) {  // It has these only from 12.9 on, on Hopper, for some shapes.
    return prepare(device, product, false);
  }
}

}  // namespace stoker::hardware
