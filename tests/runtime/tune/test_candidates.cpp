// Which candidates are dropped.

#include <limits>
#include <vector>

#include "runtime/tune/agreement.hpp"
#include "tests/runtime/tune/fixture.hpp"

using namespace stoker;
using namespace stoker::test;

namespace {

std::size_t differing(DType dtype, const std::vector<double>& actual,
                      const std::vector<double>& expected, double noise = 0x1p-13) {
  const auto tensor = [&](const std::vector<double>& values) {
    HostTensor made(dtype, {static_cast<std::int64_t>(values.size())});
    for (std::size_t i = 0; i < values.size(); ++i) made.set_value(i, values[i]);
    return made;
  };
  return tune::compare(tensor(actual), tensor(expected), noise).count;
}

template <typename T>
T* tensor_at(const void* const* arguments, int index) {
  return *static_cast<T* const*>(arguments[index]);
}

}  // namespace

TEST_CASE("results agree within a step of their dtype and the noise of sums") {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  CHECK(differing(DType::f32, {1.00001, 1e-5, -0.0, -kNan}, {1, 0, 0, kNan}) == 0);
  CHECK(differing(DType::f32, {1.001, 1e-3, kNan, 1, kInfinity}, {1, 0, 1, kNan, -kInfinity}) == 5);
  CHECK(differing(DType::f32, {-3e38, -3e38, 1.5}, {-3e38, -3e38, 1}) == 1);
  CHECK(differing(DType::bf16, {1.0078125, 1.03125}, {1, 1}) == 1);
  CHECK(differing(DType::f8e4m3, {1.125, 1.5}, {1, 1}) == 1);
  CHECK(differing(DType::f8e8m0, {2}, {1}, 0x1p-5) == 1);
  CHECK(differing(DType::i32, {1'000'001}, {1'000'000}, 0x1p-5) == 1);
}

TEST_CASE("generated values repeat beyond a million, in step with no row") {
  for (const DType dtype : {DType::f4e2m1, DType::bf16}) {
    HostTensor tensor(dtype, {1100, 1024});
    tensor.fill({.name = "x"});
    constexpr std::size_t kPeriod = 1'048'574;
    int nonzero = 0;
    for (std::size_t i = tensor.size() - 100; i < tensor.size(); ++i) {
      CHECK(tensor.code(i) == tensor.code(i - kPeriod));
      nonzero += tensor.value(i) != 0 ? 1 : 0;
    }
    CHECK(nonzero > 50);
  }
}

TEST_CASE_FIXTURE(FakeFixture, "each kind of bad candidate is dropped with its reason") {
  backend.on_compile = [](const auto& entries, const auto&) {
    if (std::ranges::count(entries, "k2") > 0) throw CompileError("kind two is unlucky");
  };
  kernel = [](int kind, const LaunchConfig& config, const void* const* arguments) {
    if (config.block.x > 1024) throw InputError("the block is too large");
    auto* x = tensor_at<float>(arguments, 0);
    auto* state = tensor_at<float>(arguments, 2);
    auto* y = tensor_at<float>(arguments, 3);
    float& sum = tensor_at<float>(arguments, 4)[kind];
    // Each launch must find the inout tensor as it was generated.
    if (*state != 7 || tensor_at<int>(arguments, 1)[1] != 101 || kind == 8)
      throw DriverError("trap");
    *state = kind == 5 ? 9 : 8;
    if (kind != 7) sum = 0;
    for (int i = 0; i < 64; ++i) sum += x[kind == 1 ? 63 - i : i];
    y[0] = sum * (kind == 3 ? 1.01F : 1);
    if (kind != 4) y[1] = x[0];
    if (kind == 6) y[0] = 5;
    if (kind == 6 || kind == 12) x[0] = 5;
  };
  write("sum/sum.cuh", "");
  write("sum/template.json", R"({
    "params": {"kind": {"type": "int", "default": 0, "tune": [0, 2, 3, 4, 5, 6, 12, 1, 7, 8, 9, 10, 11]},
               "unused": {"type": "bool", "default": false, "tune": [false, true]}},
    "require": [{"that": "kind != 9", "else": "nine is too many"}],
    "args": [{"name": "x", "tensor": "f32", "shape": [64]},
             {"name": "picks", "tensor": "i32", "shape": [2], "fill": "100 + index"},
             {"name": "state", "tensor": "f32", "shape": [1], "inout": true, "fill": 7},
             {"name": "y", "tensor": "f32", "shape": ["kind == 10 ? 3 : 2"], "out": true},
             {"name": "scratch", "tensor": "f32", "shape": ["kind + 1"], "workspace": true}],
    "cuda": {"source": "sum.cuh", "entry": "k{{kind}}", "grid": [1],
             "block": ["kind == 11 ? 2048 : 1"]}})");
  const std::string sum = *this / "sum";
  Runtime runtime = start({{"ON_MISS", "error"}});
  const TuneReport report = runtime.tune(sum, {});
  const auto problem = [&](const char* kind) {
    return candidate(report, {{"kind", kind}, {"unused", "false"}}).problem;
  };
  CHECK(problem("0").empty());
  CHECK(problem("1").empty());  // Another order of the sum, after one that wrote over the input.
  CHECK_CONTAINS(problem("2"), "kind two is unlucky");
  CHECK_CONTAINS(problem("3"), "wrong: y differs in 1 of 2 elements, first at [0]");
  CHECK_CONTAINS(problem("4"), "first at [1]: 0, not");
  CHECK_CONTAINS(problem("5"), "state differs");
  CHECK_CONTAINS(problem("6"), "y differs");
  CHECK_CONTAINS(problem("7"), "nan, not");
  CHECK_CONTAINS(problem("8"), "fails on the device");
  CHECK_CONTAINS(problem("9"), "nine is too many");
  CHECK_CONTAINS(problem("10"), "other tensors");
  CHECK_CONTAINS(problem("11"), "does not launch");
  CHECK_CONTAINS(problem("12"), "on a later run, y differs");
  // `unused` changes nothing, so it doubles only the two that were refused unseen.
  CHECK(report.candidates.size() == 15);
  CHECK(report.candidates.front().problem.empty());
  CHECK(report.candidates.front().seconds > 0);

  CHECK_CONTAINS(error_of<InputError>([&] { runtime.tune(sum, {{"kind", 1}, {"unused", true}}); }),
                 "nothing to tune");
  CHECK_CONTAINS(error_of<CompileError>([&] { runtime.tune(sum, {{"kind", 2}}); }), "unlucky");
  CHECK_THROWS_AS(runtime.tune(sum, {{"kind", 8}}), DriverError);
}

TEST_CASE_FIXTURE(FakeFixture, "a candidate that needs zeros in an output is dropped") {
  // No candidate writes y[1], and all add to `count`.
  kernel = [](int kind, const LaunchConfig&, const void* const* arguments) {
    auto* y = tensor_at<float>(arguments, 0);
    int& top = *tensor_at<int>(arguments, 1);
    y[0] = kind == 1 ? y[0] + 3 : kind == 2 ? y[0] * 0 + 3 : 3;
    top = kind == 3 ? std::max(top, 5) : 5;
    if (kind != 4) y[2] = 0;
    if (++*tensor_at<int>(arguments, 2) != 1) throw DriverError("trap");
  };
  write("copy/copy.cuh", "");
  write("copy/template.json", R"({
    "params": {"kind": {"type": "int", "default": 0, "tune": [1, 2, 3, 4, 5]}},
    "args": [{"name": "y", "tensor": "f32", "shape": [3], "out": true},
             {"name": "top", "tensor": "i32", "shape": [1], "out": true},
             {"name": "count", "tensor": "i32", "shape": [1], "inout": true, "fill": 0}],
    "cuda": {"source": "copy.cuh", "entry": "k{{kind}}", "grid": [1], "block": [1]}})");
  const TuneReport report = start().tune((*this / "copy").native(), {});
  for (const char* kind : {"1", "2", "3", "4"})
    CHECK_CONTAINS(candidate(report, {{"kind", kind}}).problem, "on outputs that are not zeroed");
  CHECK(candidate(report, {{"kind", "5"}}).problem.empty());
}

TEST_CASE_FIXTURE(Sandbox, "an Ascend kernel is timed with ACL's events") {
  const std::string root = doubles::cann_stand_in("9.2");
  doubles::Control& driver = doubles::Library(root + "/lib64/libascendcl.so").control();
  driver.reset({{"Ascend950PR_9599", "Ascend950PR_9599"}});
  driver.time_launches([](const doubles::Launch& launch) { return 64e-6 / launch.grid[0]; });
  environment["ASCEND_HOME_PATH"] = root;
  write("idle/idle.asc",
        "#include \"kernel_operator.h\"\n"
        "extern \"C\" __global__ __vector__ void idle(GM_ADDR y) {}\n");
  write("idle/template.json", R"({
    "params": {"blocks": {"type": "int", "default": 1, "tune": [2, 16, 70000]}},
    "args": [{"name": "y", "tensor": "f32", "shape": [16], "inout": true}],
    "ascend": {"source": "idle.asc", "entry": "idle", "blocks": "blocks"}})");
  const TuneReport report =
      Runtime(options({{"BACKEND", "ascend"}})).tune((*this / "idle").native(), {}, {.device = 1});
  CHECK(report.tuning.values == TextValues{{"blocks", "16"}});
  CHECK(report.tuning.seconds * 1e6 == doctest::Approx(4));
  CHECK(report.compiled == 1);
  CHECK_CONTAINS(report.candidates.back().problem, "exceed the limit");
  CHECK(driver.take_launches().back().device == 1);
  CHECK(driver.calls("race") == 0);
  CHECK(driver.live_events() == 0);
}
