#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <stoker/device.hpp>

namespace stoker::hardware {

// For each of `batch`: d[m, n] = a[m, k] times the transpose of b[n, k], all row-major.
struct Product {
  DType dtype;
  DType out_dtype;
  std::int64_t batch;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  const void* a;
  const void* b;
  void* d;
};

struct CublasCall {
  std::string name;              // It says how FP8 is scaled. All scales are 1.
  std::function<void()> launch;  // On the default stream.
};

// cuBLASLt's first choice for the product, with f32 sums. Throws DriverError if the library is
// missing or has no kernel for it. What it makes is never freed, so call it in a short process.
CublasCall prepare_cublas(const Device& device, const Product& product);

}  // namespace stoker::hardware
