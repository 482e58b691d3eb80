#include <cstddef>
#include <thread>

#include "tests/runtime/api/c/fixture.hpp"

using namespace stoker;
using namespace stoker::test;

TEST_CASE("names of statuses, dtypes and the version") {
  CHECK(std::string(stoker_status_name(STOKER_OK)) == "ok");
  CHECK(std::string(stoker_status_name(STOKER_MISS_ERROR)) == "miss error");
  CHECK(std::string(stoker_status_name(STOKER_OTHER_ERROR)) == "other error");
  CHECK(std::string(stoker_status_name(-1)) == "unknown status");
  CHECK(std::string(stoker_status_name(STOKER_DEVICE_LOST + 1)) == "unknown status");
  CHECK(stoker_version() == version());

  const std::pair<const char*, stoker_dtype> dtypes[] = {
      {"float32", STOKER_F32},   {"f16", STOKER_F16},       {"bfloat16", STOKER_BF16},
      {"f8e4m3", STOKER_F8E4M3}, {"f8e5m2", STOKER_F8E5M2}, {"f8e8m0", STOKER_F8E8M0},
      {"f4e2m1", STOKER_F4E2M1}, {"i8", STOKER_I8},         {"u8", STOKER_U8},
      {"i32", STOKER_I32},       {"u32", STOKER_U32},       {"i64", STOKER_I64},
      {"u64", STOKER_U64},       {"bool", STOKER_BOOL}};
  stoker_dtype dtype = -1;
  for (const auto& [spelling, expected] : dtypes) {
    REQUIRE_OK(stoker_parse_dtype(spelling, &dtype));
    CHECK(dtype == expected);
  }
  CHECK_REFUSED(stoker_parse_dtype("bf61", &dtype), "bf16");
  CHECK(dtype == STOKER_BOOL);
}

TEST_CASE("settings beat the environment, which beats defaults") {
  Project project;
  project.environment.insert({{"MY_JIT_JOBS", "3"}, {"MY_JIT_CPP_STANDARD", "17"}});
  const stoker_pair defaults[] = {{"JOBS", "5"}, {"ON_MISS", "warn"}};
  const CRuntime runtime(project, {{"CPP_STANDARD", "20"}},
                         {.prefix = "MY", .defaults = defaults, .default_count = 2});
  Text text;
  for (const auto& [name, value] :
       TextMap{{"CPP_STANDARD", "20"}, {"JOBS", "3"}, {"ON_MISS", "warn"}}) {
    REQUIRE_OK(stoker_setting(runtime, name.c_str(), text.out()));
    CHECK(text.str() == value);
  }
  CHECK_REFUSED(stoker_setting(runtime, "JOB", text.out()), "JOBS");
  REQUIRE_OK(stoker_target(runtime, text.out()));
  CHECK(text.str() == "host");
}

TEST_CASE("a sized struct may be older or newer than the library's") {
  const Project project;
  const CRuntime runtime(project);
  OwnedRuntime other;
  struct {
    stoker_runtime_options known;
    std::size_t added;
  } newer{{.size = sizeof newer}, 0};
  REQUIRE_OK(stoker_runtime_create(&newer.known, other.out()));
  newer.added = 1;
  CHECK_REFUSED(stoker_runtime_create(&newer.known, other.out()), "use a newer library");

  stoker_runtime_options older{.size = offsetof(stoker_runtime_options, settings),
                               .setting_count = 1};
  REQUIRE_OK(stoker_runtime_create(&older, other.out()));
  older.size = 0;
  CHECK_REFUSED(stoker_runtime_create(&older, other.out()), "sizeof(stoker_runtime_options)");

  stoker_counters counters{
      .size = offsetof(stoker_counters, store_hits), .memory_hits = 7, .store_hits = 7};
  REQUIRE_OK(stoker_counters_get(runtime, &counters));
  CHECK(counters.size == offsetof(stoker_counters, store_hits));
  CHECK(counters.memory_hits == 0);
  CHECK(counters.store_hits == 7);

  struct {
    stoker_counters known;
    std::size_t added;
    std::size_t beyond;
  } wider{{.size = sizeof(stoker_counters) + sizeof(std::size_t)}, 7, 7};
  REQUIRE_OK(stoker_counters_get(runtime, &wider.known));
  CHECK(wider.added == 0);
  CHECK(wider.beyond == 7);
}

TEST_CASE("probe says what does not fit") {
  const Project project;
  stoker_fit fit{.size = sizeof fit};
  Text problems;
  REQUIRE_OK(stoker_probe(CRuntime(project), &fit, nullptr));
  CHECK((fit.can_compile && fit.can_run && fit.on_cpu));
  REQUIRE_OK(stoker_probe(CRuntime(project, {{"HOST_COMPILER", "/no/c++"}}), &fit, problems.out()));
  CHECK_FALSE(fit.can_compile);
  CHECK_CONTAINS(problems.str(), "/no/c++");
}

TEST_CASE("devices and their memory") {
  const Project project;
  const CRuntime runtime(project);
  int32_t count = 0;
  stoker_device* device = nullptr;
  REQUIRE_OK(stoker_device_count(runtime, &count));
  REQUIRE_OK(stoker_device_get(runtime, 0, &device));
  CHECK(device == runtime.device());
  CHECK_REFUSED(stoker_device_get(runtime, count, &device), "device");
  const auto info = ask(stoker_device_describe, device);
  CHECK(std::string(info.target) == "host");
  CHECK((info.is_cpu && info.ordinal == 0 && *info.name != '\0'));
  int64_t fact = 0;
  REQUIRE_OK(stoker_device_fact(device, "device.sm_count", &fact));
  CHECK(fact > 0);
  CHECK_REFUSED(stoker_device_fact(device, "device.sm_cont", &fact), "device.sm_count");

  OwnedMemory memory;
  char back[6] = {};
  REQUIRE_OK(stoker_memory_create(device, sizeof back, memory.out()));
  REQUIRE_OK(stoker_copy_in(device, stoker_memory_address(memory), "hello", sizeof back));
  REQUIRE_OK(stoker_copy_out(device, back, stoker_memory_address(memory), sizeof back));
  CHECK(std::string(back) == "hello");
  CHECK_REFUSED(stoker_copy_out(device, back, nullptr, 1), "source is null");
  CHECK_REFUSED(stoker_copy_in(device, nullptr, back, 1), "destination is null");
  REQUIRE_OK(stoker_copy_in(device, nullptr, nullptr, 0));

  std::array<Owned<stoker_peer_memory, stoker_peer_memory_destroy>, 2> ranks;
  std::string handles;
  CHECK_REFUSED(stoker_peer_memory_create(device, 1, ranks[0].out()), "at least 512 bytes");
  for (auto& rank : ranks) {
    const void* handle = nullptr;
    size_t bytes = 0;
    REQUIRE_OK(stoker_peer_memory_create(device, 1024, rank.out()));
    REQUIRE_OK(stoker_peer_memory_handle(rank, &handle, &bytes));
    handles.append(static_cast<const char*>(handle), bytes);
  }
  CHECK_REFUSED(stoker_peer_memory_connect(ranks[1], handles.data(), 1), "own handle");
  REQUIRE_OK(stoker_peer_memory_connect(ranks[1], handles.data(), 2));
  // The memory starts with the address at which it has mapped that of rank 0.
  static_cast<char*>(stoker_peer_memory_address(ranks[0]))[1000] = 'x';
  CHECK((*static_cast<char**>(stoker_peer_memory_address(ranks[1])))[1000] == 'x');
}

TEST_CASE("null is refused by name, and destroyed without harm") {
  const stoker_kernel* kernel = nullptr;
  CHECK_REFUSED(stoker_runtime_create(nullptr, nullptr), "runtime is null");
  CHECK_REFUSED(stoker_refresh(nullptr), "runtime is null");
  CHECK_REFUSED(stoker_device_synchronize(nullptr, nullptr), "device is null");
  CHECK_REFUSED(stoker_kernel_call(nullptr, nullptr, 0, nullptr), "kernel is null");
  CHECK_REFUSED(stoker_future_get(nullptr, 0, &kernel), "future is null");
  CHECK_REFUSED(stoker_binary_describe(nullptr, nullptr), "binary is null");
  CHECK_REFUSED(stoker_plan_add_target(nullptr, "host"), "plan is null");
  CHECK_REFUSED(stoker_report_describe(nullptr, nullptr), "report is null");
  CHECK(stoker_memory_address(nullptr) == nullptr);
  stoker_cancel(nullptr);
}

TEST_CASE("each thread has its own last error, which a success leaves alone") {
  CHECK_REFUSED(stoker_refresh(nullptr), "runtime is null");
  std::thread([] {
    CHECK(*stoker_last_error() == '\0');
    CHECK_REFUSED(stoker_device_synchronize(nullptr, nullptr), "device is null");
  }).join();
  stoker_dtype dtype = 0;
  REQUIRE_OK(stoker_parse_dtype("f32", &dtype));
  CHECK_CONTAINS(stoker_last_error(), "runtime is null");
}

TEST_CASE("a missing compiler is named") {
  const FillProject project;
  const stoker_kernel* kernel = nullptr;
  CHECK_FAILS(CRuntime(project, {{"HOST_COMPILER", "/no/c++"}}).find_fill(1, &kernel),
              STOKER_TOOLCHAIN_ERROR, "/no/c++");
  CHECK(kernel == nullptr);
}

TEST_CASE("a driver's failure comes with its code") {
  const GpuProject project;
  const CRuntime runtime(project);
  const stoker_kernel* kernel = nullptr;
  runtime.device();
  project.driver.control().fail_next("cuLibraryLoadData", 2);
  CHECK_FAILS(runtime.find_fill(1, &kernel), STOKER_DRIVER_ERROR, "OUT_OF_MEMORY");
  CHECK(stoker_last_driver_code() == 2);
  CHECK_REFUSED(runtime.find_fill(0, &kernel), "n");
  CHECK(stoker_last_driver_code() == 0);
}

TEST_CASE("C++ callers catch the shared library's errors by type") {
  const FillProject project;
  Runtime runtime(project.options());
  CHECK_THROWS_AS(runtime.kernel("fil", {}), InputError);
  CHECK_THROWS_AS(runtime.kernel("fil", {}), Error);
  CHECK_THROWS_AS(runtime.kernel("fill", {{"n", 13}}), CompileError);
  CHECK_THROWS_AS(runtime.kernel("fill", {{"n", 1}}, {.on_miss = OnMiss::error}), MissError);
  CHECK_THROWS_AS(
      Runtime(project.options({{"HOST_COMPILER", "/no/c++"}})).compile(project.source()),
      ToolchainError);
  project.hold();
  const KernelFuture future = runtime.request("fill", {{"n", 1}});
  CHECK_THROWS_AS(future.get(KernelFuture::Clock::now()), Timeout);
  future.cancel();
  CHECK_THROWS_AS(future.get(), Cancelled);
}
