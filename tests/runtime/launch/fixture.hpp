#pragma once

#include <array>
#include <string>

#include "tests/doubles/library.hpp"
#include "tests/runtime/compile/freshness/project.hpp"

namespace stoker::test {

// A project with the template "fill", which writes `n` to each of n elements, or -n from its
// fallback kernel. A compile hangs while the file "hold" is there.
struct FillProject : Project {
  explicit FillProject(const Platform& platform = platforms().front()) : Project(platform) {
    settings["TEMPLATE_PATH"] = *this / "templates";
    write("templates/fill/template.json", R"({
      "name": "fill", "params": {"n": {"type": "int", "min": 1}}, "fallback": {"n": 0},
      "args": [{"name": "y", "tensor": "i32", "shape": ["n"], "out": true}, {"name": "n", "scalar": "i32"}],
      "cuda": {"source": "fill.cuh", "entry": "fill<{{n}}>", "grid": [1], "block": ["n == 0 ? 32 : n"]}})");
    write("templates/fill/fill.cuh", R"(
      template <int N> __global__ void fill(int* y, int n) {
        static_assert(N != 13, "unlucky");
        for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = N == 0 ? -n : int(blockDim.x);
      })");
    wrap_compiler("[ ! -e hold ] || touch held; while [ -e hold ]; do sleep 0.02; done");
  }

  void hold() const { write("hold", ""); }
  void await_held() const { await_file(*this / "held"); }
  void let_go() const {
    fs::remove(*this / "hold");
    fs::remove(*this / "held");
  }
};

// The last element after a call on the CPU.
inline int fill(Runtime& runtime, int n, const CallOptions& options = {}) {
  std::array<int, 64> y{};
  runtime.call("fill", {Tensor(y.data(), DType::i32, {n})}, options);
  runtime.current_device().synchronize();
  return y[n - 1];
}

inline Plan plan_up_to(int n) {
  return {.items = {Plan::Sweep{"fill", {{"n", {Plan::Range{1, n}}}}}}};
}

// The same on the stand-in CUDA driver.
struct GpuProject : FillProject {
  explicit GpuProject(const doubles::Machine& machine = {{"h100"}}) : FillProject(platforms()[1]) {
    settings.erase("TARGET");
    settings["BACKEND"] = "cuda";
    driver.control().reset(machine);
  }

  doubles::Library driver{doubles::kCudaStandIn};
};

}  // namespace stoker::test
