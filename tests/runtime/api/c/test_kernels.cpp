#include "tests/runtime/api/c/fixture.hpp"
#include "tests/support/allocations.hpp"

using namespace stoker;
using namespace stoker::test;

TEST_CASE("a template's kernel is found and called, and a warm lookup allocates nothing") {
  const FillProject project;
  const CRuntime runtime(project);
  const stoker_kernel* kernel = nullptr;
  const std::size_t cold = allocations;
  REQUIRE_OK(runtime.find_fill(3, &kernel));
  CHECK(allocations > cold);  // So the library's allocations are seen here.
  const auto info = ask(stoker_kernel_describe, kernel);
  CHECK_CONTAINS(info.symbol, "fill");
  CHECK((info.was_compiled && !info.is_fallback && *info.key != '\0'));

  const stoker_kernel* again = nullptr;
  const std::size_t warm = allocations;
  const stoker_status found = runtime.find_fill(3, &again);
  const std::size_t made = allocations - warm;
  CHECK(found == STOKER_OK);
  CHECK(made == 0);
  CHECK(again == kernel);

  const stoker_named_value as_text{"n", stoker_text("3")};
  const stoker_lookup_options on_device{.size = sizeof on_device, .device = runtime.device()};
  REQUIRE_OK(stoker_kernel_from_template(runtime, "fill", &as_text, 1, &on_device, &again));
  CHECK(again == kernel);

  std::array<int, 4> y{};
  const int64_t shape[] = {3};
  const stoker_value tensor = stoker_tensor(y.data(), STOKER_I32, shape, 1);
  REQUIRE_OK(stoker_kernel_call(kernel, &tensor, 1, nullptr));
  REQUIRE_OK(stoker_device_synchronize(runtime.device(), nullptr));
  CHECK((y == std::array{3, 3, 3, 0}));
  y = {};
  REQUIRE_OK(stoker_call(runtime, "fill", &tensor, 1, nullptr));
  REQUIRE_OK(stoker_device_synchronize(runtime.device(), nullptr));
  CHECK((y == std::array{3, 3, 3, 0}));

  const auto counters = ask(stoker_counters_get, runtime);
  CHECK((counters.compiled == 1 && counters.misses_new == 1 && counters.loaded == 1));
  CHECK(counters.memory_hits >= 2);
  CHECK(counters.compile_seconds > 0);
  Text text;
  REQUIRE_OK(stoker_counters_json(runtime, text.out()));
  CHECK_CONTAINS(text.str(), "\"misses_new\":");
  REQUIRE_OK(stoker_counters_prometheus(runtime, "mine", text.out()));
  CHECK_CONTAINS(text.str(), "stoker_misses_total{runtime=\"mine\",reason=\"new\"} 1\n");
}

TEST_CASE("every kind of value reaches a template") {
  FillProject project;
  project.write("templates/pick/template.json", R"({
    "name": "pick", "params": {"dtype": {"type": "dtype"}, "twice": {"type": "bool"}},
    "args": [{"name": "y", "tensor": "dtype", "shape": [1], "out": true}, {"name": "x", "scalar": "f32"}],
    "cuda": {"source": "pick.cuh", "entry": "pick<{{dtype}}, {{twice}}>", "grid": [1], "block": [1]}})");
  project.write("templates/pick/pick.cuh", R"(
    template <class T, bool Twice> __global__ void pick(T* y, float x) { *y = Twice ? 2 * x : x; })");
  const CRuntime runtime(project);
  float y = 0;
  const int64_t shape[] = {1};
  const stoker_value arguments[] = {stoker_tensor(&y, STOKER_F32, shape, 1), stoker_real(1.25)};
  const stoker_named_value values[] = {{"dtype", stoker_type(STOKER_F32)},
                                       {"twice", stoker_bool(7)}};
  const stoker_call_options options{
      .size = sizeof options, .values = values, .value_count = 2, .device = runtime.device()};
  REQUIRE_OK(stoker_call(runtime, "pick", arguments, 2, &options));
  REQUIRE_OK(stoker_device_synchronize(runtime.device(), nullptr));
  CHECK(y == 2.5F);
}

TEST_CASE("a tensor may be strided, but an output may not overlap an input") {
  const FillProject project;
  const CRuntime runtime(project);
  std::array<float, 6> memory = {2, 2, 5, -4, 4, 7};
  const std::array<float, 2> w = {1, 3};
  const int64_t rows[] = {2, 2, 3, 1};
  const stoker_value x = stoker_strided_tensor(memory.data(), STOKER_F32, rows, 2);
  const stoker_value in_place[] = {x, stoker_tensor(w.data(), STOKER_F32, rows, 1), x,
                                   stoker_real(0)};
  REQUIRE_OK(stoker_call(runtime, "rmsnorm", in_place, 4, nullptr));
  REQUIRE_OK(stoker_device_synchronize(runtime.device(), nullptr));
  CHECK((memory == std::array<float, 6>{1, 3, 5, -1, 3, 7}));

  const int64_t shape[] = {1, 2};
  const stoker_value row = stoker_tensor(memory.data(), STOKER_F32, shape, 2);
  const stoker_value arguments[] = {row, stoker_tensor(&memory[1], STOKER_F32, shape + 1, 1), row};
  CHECK_REFUSED(stoker_call(runtime, "rmsnorm", arguments, 3, nullptr), "overlaps 'w'");
}

TEST_CASE("wrong values and arguments are refused before a compile") {
  const FillProject project;
  const CRuntime runtime(project);
  int y = 0;
  const int64_t shape[] = {1};
  const auto call = [&](stoker_value value, stoker_call_options options = {}) {
    options.size = sizeof options;
    return stoker_call(runtime, "fill", &value, 1, &options);
  };
  const stoker_value good = stoker_tensor(&y, STOKER_I32, shape, 1);
  CHECK_REFUSED(call(stoker_tensor(&y, STOKER_F32, shape, 1)), "i32");
  CHECK_REFUSED(call(stoker_tensor(&y, 99, shape, 1)), "99 is not a valid dtype");
  CHECK_REFUSED(call(stoker_tensor(&y, STOKER_I32, nullptr, 1)), "shape is null");
  CHECK_REFUSED(call(stoker_tensor(&y, STOKER_I32, shape, -1)), "rank is -1");
  CHECK_REFUSED(call(stoker_bytes(&y, sizeof y)), "tensor");
  CHECK_REFUSED(call(stoker_bytes(nullptr, 4)), "address is null");
  CHECK_REFUSED(call({}), "not a valid kind of stoker_value");
  CHECK_REFUSED(call(good, {.on_miss = 9}), "not a miss policy");
  CHECK_REFUSED(call(good, {.flags = 4}), "STOKER_LAUNCH_");
  CHECK_FAILS(call(good, {.on_miss = STOKER_ON_MISS_ERROR}), STOKER_MISS_ERROR, "fill");
  CHECK_REFUSED(stoker_call(runtime, "fil", &good, 1, nullptr), "fill");
  CHECK_REFUSED(stoker_call(runtime, nullptr, &good, 1, nullptr), "template_name is null");
  const std::vector<stoker_value> many(65, good);
  CHECK_REFUSED(stoker_call(runtime, "fill", many.data(), many.size(), nullptr), "at most 64");
  CHECK(project.compiles() == 0);
}

TEST_CASE("a kernel from text is launched with its own parameters") {
  const Project project;
  const CRuntime runtime(project);
  const stoker_pair define{"BASE", "100"};
  const char* const flag = "-DSTEP=10";
  const char* const directory = project.include_dirs[1].c_str();
  const stoker_source source{.size = sizeof source,
                             .text = R"(#include <value.h>
      extern "C" __global__ void other() {}
      extern "C" __global__ void add(int* y, int n) { y[blockIdx.x] = BASE + STEP * blockIdx.x + VALUE + n; })",
                             .flags = &flag,
                             .flag_count = 1,
                             .defines = &define,
                             .define_count = 1,
                             .include_dirs = &directory,
                             .include_dir_count = 1};
  const stoker_kernel* kernel = nullptr;
  REQUIRE_OK(stoker_kernel_from_source(runtime, &source, "add", nullptr, &kernel));
  const auto info = ask(stoker_kernel_describe, kernel);
  REQUIRE(info.parameter_count == 2);
  CHECK(info.parameter_sizes[1] == sizeof(int));

  std::array<int, 2> y{};
  int* const address = y.data();
  const int n = 4;
  const void* const pointers[] = {&address, &n};
  const uint32_t sizes[] = {sizeof address, sizeof n};
  stoker_launch_config config = stoker_launch_1d(2, 1);
  REQUIRE_OK(stoker_kernel_launch(kernel, &config, pointers, sizes, 2));
  REQUIRE_OK(stoker_device_synchronize(runtime.device(), nullptr));
  CHECK((y == std::array{105, 115}));

  const int64_t shape[] = {2};
  std::array values = {stoker_tensor(y.data(), STOKER_I32, shape, 1), stoker_real(5)};
  y = {};
  REQUIRE_OK(stoker_kernel_launch_values(kernel, &config, values.data(), 2));
  CHECK((y == std::array{106, 116}));
  values[1] = stoker_real(0.5);
  CHECK_REFUSED(stoker_kernel_launch_values(kernel, &config, values.data(), 2), "does not fit");
  CHECK_REFUSED(stoker_kernel_launch_values(kernel, &config, values.data(), 1), "takes 2");

  CHECK_REFUSED(stoker_kernel_launch(kernel, &config, pointers, sizes, 1), "add");
  config.block[1] = 0;
  CHECK_REFUSED(stoker_kernel_launch(kernel, &config, pointers, sizes, 2), "axis of 0");

  OwnedFuture future;
  const stoker_kernel* same = nullptr;
  REQUIRE_OK(stoker_request_source(runtime, runtime.device(), &source, "add", future.out()));
  REQUIRE_OK(stoker_future_get(future, -1, &same));
  CHECK(same == kernel);
}

TEST_CASE("a launch's shape and flags reach the driver") {
  const GpuProject project;
  const CRuntime runtime(project);
  const stoker_source source{.size = sizeof source, .text = "__global__ void k() {}", .entry = "k"};
  const stoker_kernel* kernel = nullptr;
  REQUIRE_OK(stoker_kernel_from_source(runtime, &source, nullptr, nullptr, &kernel));
  const stoker_launch_config config{.size = sizeof config,
                                    .grid = {4, 3, 2},
                                    .block = {32, 2, 1},
                                    .shared_bytes = 256,
                                    .flags = STOKER_LAUNCH_DEPENDENT,
                                    .cluster = {2}};
  REQUIRE_OK(stoker_kernel_launch(kernel, &config, nullptr, nullptr, 0));
  const doubles::Launch launch = project.driver.control().take_launches().at(0);
  CHECK((launch.grid == doubles::Extent{4, 3, 2} && launch.block == doubles::Extent{32, 2, 1}));
  CHECK((launch.cluster == doubles::Extent{2, 1, 1} && launch.shared_bytes == 256));
  CHECK((launch.dependent && !launch.cooperative));
}

TEST_CASE("compiling gives a binary, which follows its headers after a refresh") {
  const FillProject project;
  const CRuntime runtime(project);
  const std::string text = project.source().text;
  const char* const directory = project.include_dirs[1].c_str();
  const stoker_source source{.size = sizeof source,
                             .text = text.c_str(),
                             .include_dirs = &directory,
                             .include_dir_count = 1};
  OwnedBinary binary;
  REQUIRE_OK(stoker_compile_source(runtime, &source, "host", binary.out()));
  auto info = ask(stoker_binary_describe, binary);
  CHECK(std::string_view(static_cast<const char*>(info.bytes), info.byte_count)
            .starts_with("\177ELF"));
  CHECK(std::string(info.symbol) == "value_1");
  CHECK(std::string(info.target) == "host");
  CHECK(info.was_compiled);

  project.write("far/value.h", "#define VALUE 22\n");
  REQUIRE_OK(stoker_refresh(runtime));
  REQUIRE_OK(stoker_compile_source(runtime, &source, nullptr, binary.out()));
  CHECK(std::string(ask(stoker_binary_describe, binary).symbol) == "value_22");

  stoker_named_value n{"n", stoker_int(2)};
  REQUIRE_OK(stoker_compile_template(runtime, "fill", &n, 1, "host", binary.out()));
  const stoker_kernel* kernel = nullptr;
  REQUIRE_OK(runtime.find_fill(2, &kernel, STOKER_ON_MISS_ERROR));
  CHECK(std::string(ask(stoker_binary_describe, binary).key) ==
        ask(stoker_kernel_describe, kernel).key);
  n.value = stoker_int(13);
  CHECK_FAILS(stoker_compile_template(runtime, "fill", &n, 1, "host", binary.out()),
              STOKER_COMPILE_ERROR, "unlucky");
}
