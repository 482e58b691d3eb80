// cuBLAS computes nothing. These are its few functions that have something to say.

#include <array>

#include "tools/virtual_gpu/library/common.hpp"

namespace stoker::virtual_gpu {
namespace {

constexpr int kCublasVersion = 130101;

using HeuristicResult = std::array<char, 96>;  // All zero: it is valid, and needs no workspace.

}  // namespace

extern "C" {

std::size_t cublasLtGetVersion() { return kCublasVersion; }
int cublasGetVersion_v2(Handle /*library*/, int* version) { return give(version, kCublasVersion); }

int cublasGetProperty(unsigned part, int* value) {
  const std::array parts = {kCublasVersion / 10000, kCublasVersion / 100 % 100,
                            kCublasVersion % 100};
  return give(value, parts.at(part % parts.size()));
}

// The default is 0, as for the other modes.
int cublasGetMathMode(Handle /*library*/, int* mode) { return give(mode, 0); }

int cublasLtMatmulAlgoGetHeuristic(Handle /*library*/, Handle /*operation*/, Handle /*a*/,
                                   Handle /*b*/, Handle /*c*/, Handle /*d*/, Handle /*preference*/,
                                   int /*most*/, HeuristicResult* results, int* count) {
  give(results, HeuristicResult());
  return give(count, 1);
}

}  // extern "C"
}  // namespace stoker::virtual_gpu
