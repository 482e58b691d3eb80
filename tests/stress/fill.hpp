#pragma once

#include <stoker/runtime.hpp>

#include "base/files.hpp"
#include "tests/doubles/library.hpp"

namespace stoker::stress {

// A template whose kernels the real nvcc compiles in milliseconds each, for Runtimes on the idle
// driver. `value` picks the kernel, and by default follows from `rows`, of which it uses all.
class Fill {
 public:
  Fill() {
    write_file(directory_ / "fill/fill.cuh",
               "template <int N> __global__ void fill(int* y) { y[blockIdx.x] = N; }\n");
    write_file(directory_ / "fill/template.json", R"({
      "params": {"value": {"type": "int", "default": "rows % 7"}},
      "dims": {"rows": {}},
      "args": [{"name": "y", "tensor": "i32", "shape": ["rows"], "out": true}],
      "fallback": {"value": -1},
      "cuda": {"source": "fill.cuh", "entry": "fill<{{value}}>", "grid": ["rows"], "block": [1]}
    })");
    fs::create_directory(scratch());
  }

  fs::path scratch() const { return directory_ / "scratch"; }

  RuntimeOptions options(std::string_view store) const {
    const doubles::Library stays_open(STOKER_BINARY_DIR "/bench/libcuda.so.1");
    return {.settings = {{"BACKEND", "cuda"},
                         {"CACHE_DIR", directory_ / store},
                         {"TEMPLATE_PATH", directory_.path()}}};
  }

  static Plan plan(const std::string& name, std::int64_t count) {
    return {.items = {Plan::Sweep{"fill", {{name, {Plan::Range{1, count}}}}}}};
  }

  static void call(Runtime& runtime, int value, std::int64_t rows, OnMiss policy) {
    static const int memory = 0;
    runtime.call("fill", {Tensor(&memory, DType::i32, {rows})},
                 {.values = {{"value", value}}, .on_miss = policy});
  }

 private:
  TempDirectory directory_;
};

}  // namespace stoker::stress
