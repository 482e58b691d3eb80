// Loading onto devices, on the stand-in CUDA driver.

#include <atomic>
#include <future>

#include "tests/runtime/launch/fixture.hpp"
#include "tests/runtime/launch/simulation.hpp"

using namespace stoker;
using namespace stoker::test;

TEST_CASE("preload() brings a plan onto every device, so that a capture loads nothing") {
  const GpuProject project({{"h100", "a100", "h100"}});
  Runtime runtime(project.options());
  Plan plan = plan_up_to(3);
  plan.items.emplace_back(Source{.text = "__global__ void a() {}\n__global__ void b() {}"});
  const PrewarmReport report = runtime.preload(plan);
  CHECK(report.compiled == 8);
  CHECK(report.batches == 4);
  CHECK(report.loaded == 15);

  runtime.seal();
  const int loads = project.driver.control().calls("cuLibraryLoadData");
  for (int ordinal = 0; ordinal < 3; ++ordinal) {
    const Device device = runtime.device(ordinal);
    const DeviceMemory y = device.allocate(8);
    device.call("fill", {Tensor(y.get(), DType::i32, {2})});
    device.kernel(std::get<Source>(plan.items.back()), "b").launch({});
  }
  CHECK(project.driver.control().take_launches().size() == 6);
  CHECK(project.driver.control().calls("cuLibraryLoadData") == loads);
  CHECK(project.driver.control().calls("load at launch") == 0);
}

TEST_CASE("a miss during a capture gets the exact kernel, and spoils no capture") {
  const GpuProject project;
  Runtime runtime(project.options({{"ON_MISS", "fallback"}}));
  runtime.preload(plan_up_to(1));
  const DeviceMemory memory = runtime.current_device().allocate(64);
  void* context = nullptr;
  void* stream = nullptr;
  void* graph = nullptr;
  REQUIRE(project.driver.call("cuCtxCreate_v2", &context, 0U, 0) == 0);
  REQUIRE(project.driver.call("cuStreamCreate", &stream, 1U) == 0);
  REQUIRE(project.driver.call("cuStreamBeginCapture_v2", stream, 0) == 0);

  runtime.call("fill", {Tensor(memory.get(), DType::i32, {7})}, {.stream = stream});
  CHECK(runtime.kernel("fill", {{"n", 8}}).is_fallback());
  runtime.request("fill", {{"n", 8}}).get();  // Loaded by another thread during the capture.
  CHECK(project.driver.call("cuStreamEndCapture", stream, &graph) == 0);
  CHECK(project.driver.control().take_launches().at(0).block[0] == 7);
}

TEST_CASE("a failed load is a DriverError, and can be tried again") {
  const GpuProject project;
  Runtime runtime(project.options());
  runtime.device_count();
  project.driver.control().fail_next("cuLibraryLoadData", 2);
  CHECK_CONTAINS(error_of<DriverError>([&] { runtime.kernel("fill", {{"n", 1}}); }),
                 "OUT_OF_MEMORY");
  CHECK_NOTHROW(runtime.kernel("fill", {{"n", 1}}));
  CHECK(project.compiles() == 1);
}

TEST_CASE_FIXTURE(Simulation, "a thread waits for the load that another has begun") {
  start().prewarm(plan(1, 1));
  Runtime runtime = start();
  const auto ask = [&] { runtime.kernel("fill", {{"n", 1}}); };
  std::atomic<int> loads = 0;
  std::future<void> second;
  backend.on_load = [&](const std::string&) {
    if (++loads > 1) return;
    second = std::async(std::launch::async, ask);
    CHECK(second.wait_for(std::chrono::milliseconds(200)) == std::future_status::timeout);
  };
  ask();
  second.get();
  CHECK(loads == 1);
}

TEST_CASE("probe() says whether compiler, target and driver fit, and stores nothing") {
  GpuProject project;
  Fit fit = Runtime(project.options()).probe();
  CHECK((fit.can_compile && fit.can_run && !fit.on_cpu && fit.problems.empty()));
  CHECK(fit.target == "sm_90a");

  fit = Runtime(project.options({{"TARGET", "sm_100f"}})).probe();
  CHECK((fit.can_compile && !fit.can_run));
  CHECK_CONTAINS(fit.problems.at(0), "do not run on device 0");

  fit = Runtime(project.options({{"NVCC_COMPILER", "/no/nvcc"}})).probe();
  CHECK((!fit.can_compile && fit.can_run));

  project.driver.control().reset({{"h100"}, 12040});
  fit = Runtime(project.options()).probe();
  if (fit.toolchain.starts_with("nvcc 13"))
    CHECK_CONTAINS(fit.problems.at(0), "is too old for nvcc 13");
  CHECK(Runtime(project.options()).store().stats().entries == 0);
}

TEST_CASE("a driver that fails to start is an error, and only an absent one leads to the CPU") {
  GpuProject project;
  project.settings.erase("BACKEND");
  project.driver.control().fail_next("cuInit", 803);
  CHECK_THROWS_AS(Runtime(project.options()).prewarm(plan_up_to(1), {.check = true}), DriverError);
  project.driver.control().fail_next("cuInit", 803);
  CHECK_FALSE(Runtime(project.options()).probe().can_run);
  project.driver.control().fail_next("cuInit", 100);  // CUDA_ERROR_NO_DEVICE
  CHECK(Runtime(project.options()).target() == "host");
}
