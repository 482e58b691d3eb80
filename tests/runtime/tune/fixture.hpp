#pragma once

#include <algorithm>
#include <string>

#include <stoker/stoker.hpp>

#include "base/text.hpp"
#include "tests/doubles/library.hpp"
#include "tests/support/check.hpp"
#include "tests/support/sandbox.hpp"

namespace stoker::test {

inline const TuneCandidate& candidate(const TuneReport& report, const TextValues& values) {
  const auto found = std::ranges::find(report.candidates, values, &TuneCandidate::values);
  REQUIRE(found != report.candidates.end());
  return *found;
}

// A template with one binary, whose block size is tuned, on a stand-in driver. That driver's clock
// is exact: blocks of 32 are fastest for few rows, and blocks of 256 for many.
struct StandInFixture : Sandbox {
  static constexpr const char* kManifest = R"({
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
             "block": ["threads"]}})";

  StandInFixture() {
    write("spread/template.json", kManifest);
    write("spread/value.h", "constexpr int kValue = 1;\n");
    write("spread/spread.cuh",
          "#include \"value.h\"\n"
          "template <int kThreads> __global__ void spread(int* y) { *y = kThreads + kValue; }\n");
    settings["BACKEND"] = "cuda";
    power_on("h100");
  }

  void power_on(const std::string& model) const {
    driver.reset({{model}});
    driver.time_launches([](const doubles::Launch& launch) {
      return launch.block[0] == (launch.grid[0] < 100 ? 32 : 256) ? 5e-6 : 10e-6;
    });
  }

  // The block size of a call.
  unsigned threads_of(Runtime& runtime, std::int64_t rows, const TextValues& values = {}) const {
    driver.take_launches();
    const std::vector<NamedValue> named = borrow(values);
    const int untouched = 0;  // The stand-in runs no code.
    runtime.call(spread, {Tensor(&untouched, DType::i32, {rows})}, {.values = named});
    return driver.take_launches().at(0).block[0];
  }

  Plan plan(const std::string& with, const std::string& device = "{}") const {
    return parse_plan(R"({"targets": ["sm_90a"], "device": )" + device +
                      R"(, "kernels": [{"template": ")" + spread + R"(", "with": )" + with + "}]}");
  }

  const std::string spread = *this / "spread";
  doubles::Control& driver = doubles::Library(doubles::kCudaStandIn).control();
};

}  // namespace stoker::test
