#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <string>

#include <stoker/stoker.hpp>

#include "base/text.hpp"
#include "runtime/launch/runtime_state.hpp"
#include "tests/doubles/fake_backend.hpp"
#include "tests/doubles/fake_time.hpp"
#include "tests/doubles/library.hpp"
#include "tests/support/check.hpp"
#include "tests/support/sandbox.hpp"

namespace stoker::test {

inline const TuneCandidate& candidate(const TuneReport& report, const TextValues& values) {
  const auto found = std::ranges::find(report.candidates, values, &TuneCandidate::values);
  REQUIRE(found != report.candidates.end());
  return *found;
}

// A template whose block size is tuned.
struct SpreadTemplate : Sandbox {
  SpreadTemplate() {
    write("spread/template.json", R"({
      "name": "spread",
      "params": {
        "cols": {"type": "int", "default": 8},
        "warps": {"type": "int", "default": "rows < 100000 ? 2 : 4", "tune": [1, 2, 4, 8]},
        "threads": {"type": "int", "default": "32 * warps"}
      },
      "dims": {"rows": {}, "pages": {}},
      "require": [{"that": "warps < 8 || rows % 2 == 0"}],
      "args": [{"name": "y", "tensor": "i32", "shape": ["rows"], "out": true}],
      "example": {"rows": 4, "pages": 1},
      "cuda": {"source": "spread.cuh", "entry": "spread<{{threads}}>", "grid": ["rows"],
               "block": ["threads"]}})");
    write("spread/value.h", "constexpr int kValue = 1;\n");
    write("spread/spread.cuh",
          "#include \"value.h\"\n"
          "template <int kThreads> __global__ void spread(int* y) { *y = kThreads + kValue; }\n");
  }

  // Blocks of 32 are fastest for few rows, and blocks of 256 for many.
  static double usual_seconds(unsigned rows, unsigned threads) {
    return threads == (rows < 100 ? 32 : 256) ? 5e-6 : 10e-6;
  }

  void call(Runtime& runtime, std::int64_t rows, const TextValues& values) const {
    const std::vector<NamedValue> named = borrow(values);
    const int untouched = 0;  // No code runs.
    runtime.call(spread, {Tensor(&untouched, DType::i32, {rows})}, {.values = named});
  }

  Plan plan(const std::string& with, const std::string& device) const {
    return parse_plan(R"({"targets": ")" + target + R"(", "device": )" + device +
                      R"(, "kernels": [{"template": ")" + spread + R"(", "with": )" + with + "}]}");
  }

  const std::string spread = *this / "spread";
  std::string target = "host";
};

// The compiler, the device and their clocks are fakes in this process.
struct FakeFixture : SpreadTemplate {
  FakeFixture() {
    settings["JOBS"] = "1";
    backend.seconds = [this] { return elapsed; };
    backend.on_launch = [this](const std::string& entry, const LaunchConfig& config,
                               const void* const* arguments) {
      threads = config.block.x;
      elapsed += seconds_of(config.grid.x, threads);
      if (kernel) kernel(std::stoi(entry.substr(1)), config, arguments);
    };
  }

  Runtime start(const TextMap& more = {}) const {
    return core::RuntimeState::make_runtime(options(more), {time, time, backends});
  }

  // The block size of a call.
  unsigned threads_of(Runtime& runtime, std::int64_t rows, const TextValues& values = {}) {
    threads = 0;
    call(runtime, rows, values);
    return threads;
  }

  std::function<double(unsigned rows, unsigned threads)> seconds_of = usual_seconds;
  // What a launch of the entry "kN" does.
  std::function<void(int n, const LaunchConfig&, const void* const* arguments)> kernel;
  double elapsed = 0;
  unsigned threads = 0;

  doubles::FakeBackend backend;
  const std::array<const backends::Backend*, 1> backends = {&backend};
  const std::shared_ptr<doubles::FakeTime> time = std::make_shared<doubles::FakeTime>();
};

// Real nvcc and the stand-in CUDA driver, for what depends on headers, a driver or the C interface.
struct StandInFixture : SpreadTemplate {
  StandInFixture() {
    target = "sm_90a";
    settings["BACKEND"] = "cuda";
    power_on("h100");
  }

  void power_on(const std::string& model) const {
    driver.reset({{model}});
    driver.time_launches([](const doubles::Launch& launch) {
      return usual_seconds(launch.grid[0], launch.block[0]);
    });
  }

  unsigned threads_of(Runtime& runtime, std::int64_t rows) const {
    driver.take_launches();
    call(runtime, rows, {});
    return driver.take_launches().at(0).block[0];
  }

  doubles::Control& driver = doubles::Library(doubles::kCudaStandIn).control();
};

}  // namespace stoker::test
