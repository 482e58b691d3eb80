#include <algorithm>
#include <thread>

#include "runtime/backends/cuda/cubin.hpp"
#include "runtime/backends/cuda/driver.hpp"
#include "tests/doubles/library.hpp"
#include "tests/runtime/backends/cuda/driver/cubins.hpp"
#include "tests/support/check.hpp"
#include "tests/support/forked.hpp"

using namespace stoker;
using backends::Function;
using doubles::bytes_of;
using doubles::Extent;
using test::error_of;

namespace {

struct Host {
  explicit Host(const doubles::Machine& machine = {{"h100"}}) { control.reset(machine); }

  backends::Driver& driver() {
    if (!opened) opened = backends::cuda::open_driver(Settings({.environment = TextMap()}));
    return *opened;
  }

  std::unique_ptr<Function> load(const std::string& symbol, int device = 0,
                                 const std::string& target = "sm_90a") {
    const std::string& bytes = test::cubin_for(target).bytes;
    const std::vector<KernelInfo> kernels = backends::cuda::read_cubin(bytes);
    const auto kernel = std::ranges::find(kernels, symbol, &KernelInfo::symbol);
    return driver().load(device, bytes, kernel != kernels.end() ? *kernel : KernelInfo{symbol});
  }

  // For a kernel that takes one pointer, or nothing.
  doubles::Launch launch(const Function& function, const LaunchConfig& config = {}) {
    const void* const pointer = nullptr;
    const std::array<const void*, 1> pointers = {&pointer};
    function.launch(config, pointers.data(), std::array{8U});
    return control.take_launches().at(0);
  }

  std::string refusal(const Function& function, const LaunchConfig& config) {
    return error_of<InputError>([&] { launch(function, config); });
  }

  // The handle that a function of the driver makes.
  template <typename... Args>
  void* make(const char* function, Args... args) const {
    void* handle = nullptr;
    REQUIRE(library.call(function, &handle, args...) == 0);
    return handle;
  }
  void* context() const { return make("cuCtxGetCurrent"); }

  doubles::Library library{doubles::kCudaStandIn};
  doubles::Control& control = library.control();
  std::unique_ptr<backends::Driver> opened;
};

}  // namespace

TEST_CASE("each device is described with the target that DeepJIT would choose") {
  Host host({{"a100", "rtx4090", "h100", "b200", "b300"}});
  REQUIRE(host.driver().device_count() == 5);
  CHECK(host.driver().version() == "CUDA driver 13.0");
  const std::array targets = {"sm_80", "sm_89", "sm_90a", "sm_100f", "sm_103f"};
  for (int i = 0; i < 5; ++i) CHECK(host.driver().describe(i).target == targets[i]);

  const DeviceInfo info = host.driver().describe(2);
  CHECK(info.ordinal == 2);
  CHECK(info.name == "Stand-in H100");
  CHECK(info.facts.at("device.arch") == 90);
  CHECK(info.facts.at("device.sm_count") == 132);
  CHECK(info.facts.at("device.max_shared_bytes") == 232448);
  CHECK(host.control.calls("create context") == 0);

  const auto devices_for = [&](const char* target) {
    std::string devices;
    for (int i = 0; i < 5; ++i) devices += host.driver().runs(i, target) ? std::to_string(i) : "";
    return devices;
  };
  CHECK(devices_for("sm_80") == "01");
  CHECK(devices_for("sm_86") == "1");
  CHECK(devices_for("sm_90a") == "2");
  CHECK(devices_for("sm_100a") == "3");
  CHECK(devices_for("sm_100f") == "34");
  CHECK(devices_for("sm_103f") == "4");
  for (const char* other : {"sm_120f", "sm_", "sm_a", "host", "dav-3510"})
    CHECK(devices_for(other).empty());
}

TEST_CASE("a driver that cannot be used says why") {
  const auto problem = [](Host& host) { return error_of<DriverError>([&] { host.driver(); }); };
  Host without_devices(doubles::Machine{});
  CHECK_CONTAINS(problem(without_devices), "CUDA_ERROR_NO_DEVICE (100): no CUDA-capable device");
  Host old({{"a100"}, 11080});
  CHECK_CONTAINS(problem(old), "for CUDA 11.8; Stoker needs one for CUDA 12.0");
  Host stub;
  stub.control.fail_next("cuDriverGetVersion", 34);
  CHECK_CONTAINS(problem(stub), "the toolkit's stub");
}

TEST_CASE("the oldest supported driver, which has no cuFuncLoad, loads and launches") {
  Host host({{"h100"}, 12000});
  CHECK(host.launch(*host.load("nothing")).symbol == "nothing");
}

TEST_CASE("arguments arrive byte for byte, from a binary that need not outlive its load") {
  Host host;
  auto binary = std::make_unique<std::string>(test::cubin_for("sm_90a").bytes);
  const auto function = host.driver().load(0, *binary, {"mixed"});
  binary.reset();

  const char a = 3;
  const void* const out = &host;
  const short b = -2;
  const double c = 0.25;
  std::array<char, 128> map{};
  for (std::size_t i = 0; i < map.size(); ++i) map[i] = static_cast<char>(i);
  const std::array<const void*, 5> pointers = {&a, &out, &b, &c, &map};
  function->launch({.grid = {5, 6, 7}, .block = {8, 4, 2}}, pointers.data(),
                   std::array{1U, 8U, 2U, 8U, 128U});

  const doubles::Launch launch = host.control.take_launches().at(0);
  CHECK(launch.grid == Extent{5, 6, 7});
  CHECK(launch.block == Extent{8, 4, 2});
  CHECK(launch.arguments ==
        std::vector{bytes_of(a), bytes_of(out), bytes_of(b), bytes_of(c), bytes_of(map)});
}

TEST_CASE("a load does all the work, and leaves a launch one question and the launch") {
  Host host;
  const auto function = host.load("dynamic");
  host.load("bounded");
  CHECK(host.control.calls("cuLibraryLoadData") == 1);
  const int attributes = host.control.calls("cuKernelSetAttribute");
  const int questions = host.control.calls("cuCtxGetDevice");
  for (const std::uint32_t bytes : {0, 100'000, 232'448}) {
    CHECK(host.launch(*function, {.grid = {16}, .shared_bytes = bytes, .cluster = {16}})
              .shared_bytes == bytes);
  }
  CHECK(host.control.calls("cuKernelSetAttribute") == attributes);
  CHECK(host.control.calls("cuCtxGetDevice") == questions + 3);
  CHECK(host.control.calls("cuCtxPushCurrent") == 0);
  CHECK(host.control.calls("load at launch") == 0);
}

TEST_CASE("clusters, cooperative and dependent launch combine") {
  Host host({{"h100", "a100"}});
  const doubles::Launch all =
      host.launch(*host.load("nothing"),
                  {.grid = {4, 6}, .cluster = {2, 3}, .cooperative = true, .dependent = true});
  CHECK(all.cluster == Extent{2, 3, 1});
  CHECK(all.cooperative);
  CHECK(all.dependent);

  const auto clustered = host.load("clustered");
  CHECK(host.launch(*clustered, {.grid = {2, 2}}).cluster == Extent{2, 2, 1});
  CHECK(host.launch(*clustered, {.grid = {2, 2}, .cluster = {2, 2}}).cluster == Extent{2, 2, 1});

  const auto older = host.load("nothing", 1, "sm_80");
  CHECK_FALSE(host.launch(*older, {.dependent = true}).dependent);
  CHECK_CONTAINS(host.refusal(*older, {.grid = {2}, .cluster = {2}}), "clusters need sm_90");
}

TEST_CASE("a shape that cannot run is refused with the limit that it breaks") {
  Host host;
  const auto bounded = host.load("bounded");
  CHECK_CONTAINS(host.refusal(*bounded, {.block = {128}}),
                 "bounded on device 0 (Stand-in H100): block (128, 1, 1) has 128 threads, and this "
                 "kernel takes 1 to 96");
  CHECK_CONTAINS(host.refusal(*bounded, {.block = {0}}), "has 0 threads");
  CHECK_CONTAINS(host.refusal(*bounded, {.block = {1, 1, 65}}), "exceeds (1024, 1024, 64)");
  CHECK_CONTAINS(host.refusal(*bounded, {.grid = {1, 65536}}),
                 "exceeds (2147483647, 65535, 65535)");
  CHECK_CONTAINS(host.refusal(*bounded, {.shared_bytes = 232'049}),
                 "232048 are left beside the kernel's 400");
  CHECK_CONTAINS(host.refusal(*bounded, {.grid = {3}, .cluster = {2}}),
                 "does not divide grid (3, 1, 1)");
  CHECK_CONTAINS(host.refusal(*bounded, {.cluster = {0}}), "does not divide");

  const auto clustered = host.load("clustered");
  CHECK_CONTAINS(host.refusal(*clustered, {.grid = {4, 4}, .cluster = {4}}),
                 "__cluster_dims__ (2, 2, 1)");
  CHECK_CONTAINS(host.refusal(*clustered, {.grid = {2}}), "does not divide");
  CHECK(host.launch(*bounded, {.block = {96}, .shared_bytes = 232'048}).block[0] == 96);
}

TEST_CASE("the driver's own refusals keep their code, name and text") {
  Host host({{"h100", "b200"}});
  const auto function = host.load("nothing");
  const auto problem = [](const auto& action) -> std::string {
    try {
      action();
    } catch (const DriverError& error) {
      return std::to_string(error.code()) + " " + error.what();
    }
    return "none";
  };
  CHECK_CONTAINS(problem([&] { host.launch(*function, {.grid = {9999}, .cooperative = true}); }),
                 "720 cannot launch nothing on device 0 (Stand-in H100) with grid (9999, 1, 1)");
  CHECK_CONTAINS(problem([&] { host.launch(*function, {.grid = {32}, .cluster = {32}}); }),
                 "CUDA_ERROR_INVALID_CLUSTER_SIZE");
  CHECK_CONTAINS(problem([&] { host.load("absent"); }),
                 "CUDA_ERROR_NOT_FOUND (500): named symbol not found");
  CHECK_CONTAINS(problem([&] { host.load("nothing", 1); }), "209 cannot load nothing on device 1");
  CHECK_CONTAINS(problem([&] { host.driver().allocate(0, std::size_t{1} << 50); }),
                 "CUDA_ERROR_OUT_OF_MEMORY");
  host.control.fail_next("cuLaunchKernelEx", 12345);
  CHECK_CONTAINS(problem([&] { host.launch(*function); }), "unknown error (12345)");

  host.control.fault_next_launch(700);
  host.launch(*function);
  CHECK_CONTAINS(problem([&] { host.driver().synchronize(0, nullptr); }),
                 "CUDA_ERROR_ILLEGAL_ADDRESS");
  CHECK_CONTAINS(problem([&] { host.launch(*function); }), "700 cannot launch");
}

TEST_CASE("a truncated binary never reaches the driver, which takes no length") {
  Host host;
  const std::string_view whole = test::cubin_for("sm_90a").bytes;
  CHECK_THROWS_AS(host.driver().load(0, whole.substr(0, whole.size() - 1), {"nothing"}),
                  DriverError);
  CHECK(host.control.calls("cuLibraryLoadData") == 0);
}

TEST_CASE("a kernel runs on its own device, whichever is current, and changes no thread's device") {
  Host host({{"b200", "b300"}});
  const auto second = host.load("dynamic", 1, "sm_100f");
  CHECK(host.context() == nullptr);
  CHECK(host.control.calls("create context") == 1);
  const auto first = host.load("dynamic", 0, "sm_100f");
  CHECK(host.control.calls("cuLibraryLoadData") == 1);

  const auto launch_both = [&] {
    CHECK(host.launch(*second, {.shared_bytes = 200'000}).device == 1);
    CHECK(host.launch(*first, {.shared_bytes = 200'000}).device == 0);
  };
  std::thread([&] {
    launch_both();
    CHECK(host.driver().current_device() == 0);
  }).join();
  CHECK(host.control.calls("create context") == 2);

  void* own = host.make("cuCtxCreate_v2", 0U, 1);
  launch_both();
  CHECK_FALSE(host.refusal(*first, {.block = {2000}}).empty());
  CHECK(host.context() == own);
  CHECK(host.driver().current_device() == 1);
}

TEST_CASE("a host's own context is used as it is, and no second one is made") {
  Host host;
  host.driver();
  void* own = host.make("cuCtxCreate_v2", 0U, 0);
  void* stream = host.make("cuStreamCreate", 0U);
  const auto function = host.load("dynamic");
  host.driver().release(0, host.driver().allocate(0, 64));
  CHECK(host.launch(*function).context == own);
  CHECK(host.launch(*function, {.stream = stream}).stream == stream);
  CHECK(host.control.calls("create context") == 1);
  CHECK(host.control.live_allocations() == 0);

  void* later = host.make("cuCtxCreate_v2", 0U, 0);
  CHECK(host.launch(*function, {.shared_bytes = 200'000}).context == later);
}

TEST_CASE("loading during a capture, on its thread or another, does not spoil it") {
  Host host({{"h100", "a100"}});
  host.driver();
  host.make("cuCtxCreate_v2", 0U, 0);
  void* stream = host.make("cuStreamCreate", 1U);
  constexpr int kGlobalMode = 0;
  REQUIRE(host.library.call("cuStreamBeginCapture_v2", stream, kGlobalMode) == 0);

  test::cubin_for("sm_80");
  std::thread([&] { CHECK_NOTHROW(host.load("nothing", 1, "sm_80")); }).join();
  const auto function = host.load("nothing");
  host.launch(*function, {.stream = stream});
  std::thread([&] { CHECK_NOTHROW(host.launch(*function)); }).join();  // It needs a new context.
  host.driver().release(0, host.driver().allocate(0, 64));

  void* graph = nullptr;
  CHECK(host.library.call("cuStreamEndCapture", stream, &graph) == 0);

  // The thread has its own mode back, in which the same allocation does spoil a capture.
  int (*allocate)(void**, std::size_t) = nullptr;
  host.library.call("cuGetProcAddress_v2", "cuMemAlloc", reinterpret_cast<void**>(&allocate), 3020,
                    std::uint64_t{0}, static_cast<int*>(nullptr));
  REQUIRE(host.library.call("cuStreamBeginCapture_v2", stream, kGlobalMode) == 0);
  CHECK(allocate(&graph, 64) == 900);
  CHECK(host.library.call("cuStreamEndCapture", stream, &graph) == 901);
}

TEST_CASE("a child that was forked after CUDA started is told so") {
  Host host;
  const auto function = host.load("nothing");
  test::Forked child([&] {
    CHECK_CONTAINS(error_of<DriverError>([&] { host.launch(*function); }), "forked after CUDA");
  });
  CHECK(child.passed());
  CHECK(host.launch(*function).symbol == "nothing");
}
