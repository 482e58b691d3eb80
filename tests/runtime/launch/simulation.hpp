#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "runtime/launch/runtime_state.hpp"
#include "tests/doubles/fake_backend.hpp"
#include "tests/doubles/fake_time.hpp"
#include "tests/support/check.hpp"
#include "tests/support/sandbox.hpp"

namespace stoker::test {

// Runtimes with a fake compiler, device and clock, all on the test's own thread. They know the
// template "fill", whose entry names its param n, and whose fallback kernel has n = 0. 13 does not
// compile.
struct Simulation : Sandbox {
  Simulation() {
    settings["TEMPLATE_PATH"] = *this / "templates";
    settings["JOBS"] = "1";
    write("templates/fill/template.json", R"({
      "name": "fill", "params": {"n": {"type": "int", "min": 1}}, "fallback": {"n": 0},
      "args": [{"name": "n", "scalar": "i32"}],
      "cuda": {"source": "fill.cuh", "entry": "k{{n}}", "grid": [1], "block": [1]}})");
    write("templates/fill/fill.cuh", "// The fake compiler does not read this.");
    backend.on_compile = [this](auto entries, const compile::CompileDir& dir) {
      for (std::string& entry : entries) entry.erase(0, 1);
      std::ranges::sort(entries);
      batches.push_back(join(entries, " "));
      if (const auto hook = during.extract(batches.size())) hook.mapped()();
      if (dir.cancelled()) throw Cancelled();
      if (std::ranges::count(entries, "13") > 0) throw CompileError("unlucky");
    };
    backend.on_launch = [this](const std::string& entry, auto&&...) { launched = entry; };
  }

  // A Runtime that stands for another process needs a clock of its own.
  Runtime start(const TextMap& more = {}, std::shared_ptr<doubles::FakeTime> clock = nullptr) {
    if (!clock) clock = time;
    return core::RuntimeState::make_runtime(options(more), {clock, clock, backends});
  }

  // The n of the kernel that a call launches.
  int call(Runtime& runtime, int n, std::optional<OnMiss> policy = {}) {
    runtime.call("fill", {}, {.values = {{"n", n}}, .on_miss = policy});
    return std::stoi(launched.substr(1));
  }

  static KernelFuture request(Runtime& runtime, int n) {
    return runtime.request("fill", {{"n", n}});
  }
  static Plan plan(int first, int last) {
    return {.items = {Plan::Sweep{"fill", {{"n", {Plan::Range{first, last}}}}}}};
  }

  using Batches = std::vector<std::string>;
  Batches batches;  // The entries of each compile so far, such as "1 2 3".
  // What happens while the compile with that number runs, counted from 1.
  std::map<std::size_t, std::function<void()>> during;
  std::string launched;

  doubles::FakeBackend backend;
  const std::array<const backends::Backend*, 1> backends = {&backend};
  const std::shared_ptr<doubles::FakeTime> time = std::make_shared<doubles::FakeTime>();
};

}  // namespace stoker::test
