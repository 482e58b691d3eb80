// After refresh(), no old kernel passes for a new one, wherever the call falls.

#include <chrono>
#include <functional>
#include <thread>
#include <utility>

#include "tests/runtime/launch/fixture.hpp"

namespace stoker::test {
namespace {

int written_by(Kernel kernel, Runtime& runtime) {
  int value = 0;
  kernel.launch({}, &value);
  runtime.current_device().synchronize();
  return value;
}

TEST_CASE_FIXTURE(Engine, "an edit is seen after refresh(), and kernels that are held stay valid") {
  settings["PRINT_LOAD_TIME"] = "1";
  write("op/template.json", R"({"name": "op", "cuda": {"source": "op.cuh", "entry": "op"}})");
  write("op/op.cuh", "#include \"value.h\"\n__global__ void op(int* p) { *p = VALUE; }");
  write("op/value.h", "#define VALUE 1");
  const std::string directory = *this / "op";
  Runtime runtime(options());

  const Kernel first = runtime.kernel(directory, {});
  runtime.refresh();
  CHECK(written_by(runtime.kernel(directory, {}), runtime) == 1);
  CHECK(count_of(log(), "loaded op on device 0") == 1);

  write("op/value.h", "#define VALUE 2");
  CHECK(written_by(runtime.kernel(directory, {}), runtime) == 1);
  runtime.refresh();
  CHECK(written_by(runtime.kernel(directory, {}), runtime) == 2);
  write("op/op.cuh", "__global__ void op(int* p) { *p = 3; }");
  runtime.refresh();
  CHECK(written_by(runtime.kernel(directory, {}), runtime) == 3);
  CHECK(written_by(first, runtime) == 1);
}

TEST_CASE_FIXTURE(Engine, "a header that is edited while preload() loads is seen") {
  write("headers/value.h", "#define VALUE 1");
  const Source source{.text = R"(#include <value.h>
                                 extern "C" __global__ void a(int* p) { *p = VALUE; }
                                 extern "C" __global__ void b(int* p) { *p = VALUE; })",
                      .include_dirs = {*this / "headers"}};
  std::function<void()> after_first_load;
  RuntimeOptions hooked = options({{"PRINT_LOAD_TIME", "1"}});
  hooked.log = [&](LogLevel, std::string_view message) {
    if (message.starts_with("loaded") && after_first_load) std::exchange(after_first_load, {})();
  };
  Runtime runtime(hooked);
  after_first_load = [&] {
    write("headers/value.h", "#define VALUE 2");
    runtime.refresh();
  };

  CHECK(runtime.preload({.items = {source}}).loaded == 2);
  CHECK(written_by(runtime.kernel(source, "a"), runtime) == 2);
  CHECK(written_by(runtime.kernel(source, "b"), runtime) == 2);
}

TEST_CASE_FIXTURE(Engine, "a template that is edited while preload() walks its plan is seen") {
  // The walk has no hook. It is long, with its second kernel at the end, so that the edit falls
  // inside it. An edit that falls outside passes too.
  constexpr int kLast = 1'000'000;
  write("templates/late/template.json", R"({
    "params": {"last": {"type": "int", "default": "rows / 1000000"}}, "dims": {"rows": {}},
    "cuda": {"source": "late.cuh", "entry": "late<{{last}}>"}})");
  write("templates/late/late.cuh", "template <int> __global__ void late(int* p) { *p = 1; }");
  Runtime runtime(options());
  std::jthread editor([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    write("edited", "template <int> __global__ void late(int* p) { *p = 2; }");
    fs::rename(*this / "edited", *this / "templates/late/late.cuh");
    runtime.refresh();
  });

  runtime.preload({.items = {Plan::Sweep{"late", {{"rows", {Plan::Range{1, kLast}}}}}}});
  editor.join();
  CHECK(written_by(runtime.kernel("late", {{"rows", kLast}}), runtime) == 2);
}

}  // namespace
}  // namespace stoker::test
