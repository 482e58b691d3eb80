#include <unistd.h>

#include <vector>

#include "tests/runtime/launch/fixture.hpp"
#include "tests/support/forked.hpp"

using namespace stoker;
using namespace stoker::test;

TEST_CASE("`error` names the template and its values, and lets a stored kernel through") {
  const Engine engine;
  Runtime runtime(engine.options({{"ON_MISS", "error"}}));
  CHECK_CONTAINS(error_of<MissError>([&] { fill(runtime, 5); }),
                 "fill n=5 for host is not in the store");
  CHECK_THROWS_AS(runtime.kernel(engine.source()), MissError);
  CHECK(engine.compiles() == 0);

  Runtime(engine.options()).compile("fill", {{"n", 5}});
  CHECK(fill(runtime, 5) == 5);
  CHECK(engine.log().empty());
  CHECK(fill(runtime, 6, {.on_miss = OnMiss::warn}) == 6);
  CHECK(fill(runtime, 6) == 6);
  CHECK(engine.log() ==
        "warning: fill n=6 for host is not in the store; the request waits for the compiler\n");
}

TEST_CASE("`fallback` answers while the compiler is still busy, and switches over") {
  Engine engine;
  engine.settings["ON_MISS"] = "fallback";
  Runtime runtime(engine.options());
  CHECK(runtime.preload(plan_up_to(1)).loaded == 2);

  engine.hold();
  CHECK(fill(runtime, 40) == -40);
  const Kernel general = runtime.kernel("fill", {{"n", 40}});
  CHECK(general.is_fallback());
  CHECK_CONTAINS(error_of<InputError>([&] { general.launch({}, nullptr, 40); }), "use call()");
  CHECK(fill(runtime, 1) == 1);
  engine.await_held();

  SUBCASE("in this process") { engine.let_go(); }
  SUBCASE("and in a child that was forked meanwhile") {
    Forked child([&] {
      engine.let_go();
      while (runtime.kernel("fill", {{"n", 40}}).is_fallback()) ::usleep(1000);
      CHECK(fill(runtime, 40) == 40);
    });
    CHECK(child.passed());
  }
  runtime.request("fill", {{"n", 40}}).get();
  CHECK(fill(runtime, 40) == 40);
  CHECK_FALSE(runtime.kernel("fill", {{"n", 40}}).is_fallback());
  CHECK(runtime.counters().fallbacks == 2);
  CHECK(engine.compiles() == 3);
}

TEST_CASE("a kernel that does not compile stays on its fallback, with one warning") {
  const Engine engine;
  Runtime runtime(engine.options({{"ON_MISS", "fallback"}}));
  CHECK(fill(runtime, 13) == -13);
  while (engine.log().empty()) ::usleep(1000);
  CHECK(fill(runtime, 13) == -13);
  CHECK(count_of(engine.log(), "warning: fill n=13 stays on its fallback") == 1);
  CHECK_CONTAINS(engine.log(), "unlucky");
  CHECK(runtime.counters().failed == 1);

  CHECK_FALSE(runtime.kernel(engine.source()).is_fallback());
  CHECK_CONTAINS(engine.log(), "the request waits for the compiler");
}

TEST_CASE("sealing with `fallback` brings the general kernels, and a failed load is tried again") {
  const GpuEngine engine;
  Runtime runtime(engine.options());
  runtime.preload(plan_up_to(2));
  runtime.seal(OnMiss::fallback);
  engine.hold();
  engine.driver.control().fail_next("cuLibraryLoadData", 2);
  CHECK(runtime.kernel("fill", {{"n", 9}}).is_fallback());
  engine.let_go();
  while (runtime.kernel("fill", {{"n", 9}}).is_fallback()) ::usleep(10'000);
  CHECK(count_of(engine.log(), "stays on its fallback") == 1);
  CHECK(engine.compiles() == 3);
}

TEST_CASE("seal() changes the policy, and its hook hears of every later miss") {
  const Engine engine;
  Runtime runtime(engine.options());
  CHECK(fill(runtime, 1) == 1);
  std::vector<Miss> misses;
  runtime.seal(OnMiss::error, [&](const Miss& miss) { misses.push_back(miss); });
  CHECK(fill(runtime, 1) == 1);
  CHECK_THROWS_AS(fill(runtime, 2), MissError);
  CHECK(fill(runtime, 3, {.on_miss = OnMiss::compile}) == 3);
  runtime.request("fill", {{"n", 4}}).get();
  REQUIRE(misses.size() == 3);
  CHECK(misses[0].template_name == "fill");
  CHECK(misses[0].values == TextValues{{"n", "2"}});
  CHECK(misses[0].reason == "new");
  CHECK(misses[2].kernel == "fill n=4");
}

TEST_CASE("preload() brings a plan onto every device, so that a capture loads nothing") {
  const GpuEngine engine({{"h100", "a100", "h100"}});
  Runtime runtime(engine.options());
  Plan plan = plan_up_to(3);
  plan.items.emplace_back(Source{.text = "__global__ void a() {}\n__global__ void b() {}"});
  const PrewarmReport report = runtime.preload(plan);
  CHECK(report.compiled == 8);
  CHECK(report.batches == 4);
  CHECK(report.loaded == 15);

  runtime.seal();
  const int loads = engine.driver.control().calls("cuLibraryLoadData");
  for (int ordinal = 0; ordinal < 3; ++ordinal) {
    const Device device = runtime.device(ordinal);
    const DeviceMemory y = device.allocate(8);
    device.call("fill", {Tensor(y.get(), DType::i32, {2})});
    device.kernel(std::get<Source>(plan.items.back()), "b").launch({});
  }
  CHECK(engine.driver.control().take_launches().size() == 6);
  CHECK(engine.driver.control().calls("cuLibraryLoadData") == loads);
  CHECK(engine.driver.control().calls("load at launch") == 0);
}

TEST_CASE("a miss during a capture gets the exact kernel, and spoils no capture") {
  const GpuEngine engine;
  Runtime runtime(engine.options({{"ON_MISS", "fallback"}}));
  runtime.preload(plan_up_to(1));
  const DeviceMemory memory = runtime.current_device().allocate(64);
  void* context = nullptr;
  void* stream = nullptr;
  void* graph = nullptr;
  REQUIRE(engine.driver.call("cuCtxCreate_v2", &context, 0U, 0) == 0);
  REQUIRE(engine.driver.call("cuStreamCreate", &stream, 1U) == 0);
  REQUIRE(engine.driver.call("cuStreamBeginCapture_v2", stream, 0) == 0);

  runtime.call("fill", {Tensor(memory.get(), DType::i32, {7})}, {.stream = stream});
  CHECK(runtime.kernel("fill", {{"n", 8}}).is_fallback());
  runtime.request("fill", {{"n", 8}}).get();  // Loaded by another thread during the capture.
  CHECK(engine.driver.call("cuStreamEndCapture", stream, &graph) == 0);
  CHECK(engine.driver.control().take_launches().at(0).block[0] == 7);
}

TEST_CASE("a failed load is a DriverError, and can be tried again") {
  const GpuEngine engine;
  Runtime runtime(engine.options());
  runtime.device_count();
  engine.driver.control().fail_next("cuLibraryLoadData", 2);
  CHECK_CONTAINS(error_of<DriverError>([&] { runtime.kernel("fill", {{"n", 1}}); }),
                 "OUT_OF_MEMORY");
  CHECK_NOTHROW(runtime.kernel("fill", {{"n", 1}}));
  CHECK(engine.compiles() == 1);
}

TEST_CASE("probe() says whether compiler, target and driver fit, and compiles nothing") {
  GpuEngine engine;
  Fit fit = Runtime(engine.options()).probe();
  CHECK((fit.can_compile && fit.can_run && !fit.on_cpu && fit.problems.empty()));
  CHECK(fit.target == "sm_90a");

  fit = Runtime(engine.options({{"TARGET", "sm_100f"}})).probe();
  CHECK((fit.can_compile && !fit.can_run));
  CHECK_CONTAINS(fit.problems.at(0), "do not run on device 0");

  fit = Runtime(engine.options({{"NVCC_COMPILER", "/no/nvcc"}})).probe();
  CHECK((!fit.can_compile && fit.can_run));

  engine.driver.control().reset({{"h100"}, 12040});
  fit = Runtime(engine.options()).probe();
  if (fit.toolchain.starts_with("nvcc 13"))
    CHECK_CONTAINS(fit.problems.at(0), "is too old for nvcc 13");
  CHECK(engine.compiles() == 0);
}
