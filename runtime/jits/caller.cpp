#include "runtime/jits/caller.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace stoker::jits {
namespace {

struct Mark {
  std::string_view text;  // A part of some argument.
  std::string_view jit;
};

// The first match wins. A JIT comes before those whose headers it uses.
constexpr Mark kMarks[] = {
    {"-DTORCH_EXTENSION_NAME=", "PyTorch extensions"},
    {"-DSGL_CUDA_ARCH=", "SGLang"},
    {"/sglang/kernels/jit/", "SGLang"},
    {"/flashinfer_deep_gemm/", "FlashInfer's DeepGEMM"},  // Its cache under `stoker exec`.
    {"/flashinfer/", "FlashInfer"},
    {"/tilelang/", "TileLang"},
    {"deep_ep", "DeepEP"},
    {"deep_gemm", "DeepGEMM"},
    {"/tvm_ffi/", "tvm-ffi"},
};

}  // namespace

std::string calling_jit(const std::vector<std::string>& arguments) {
  for (const Mark& mark : kMarks) {
    const auto has_mark = [&](const std::string& word) { return contains(word, mark.text); };
    if (std::ranges::any_of(arguments, has_mark)) return std::string(mark.jit);
  }
  return "other";
}

}  // namespace stoker::jits
