// After refresh(), no old kernel passes for a new one, wherever the call falls.

#include <functional>
#include <utility>

#include "tests/runtime/launch/fixture.hpp"
#include "tests/runtime/launch/simulation.hpp"

namespace stoker::test {
namespace {

int written_by(Kernel kernel, Runtime& runtime) {
  int value = 0;
  kernel.launch({}, &value);
  runtime.current_device().synchronize();
  return value;
}

TEST_CASE_FIXTURE(FillProject,
                  "an edit is seen after refresh(), and kernels that are held stay valid") {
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

TEST_CASE_FIXTURE(FillProject,
                  "once a Runtime has seen that a header changed, all lookups follow") {
  const auto source = [&](const std::string& entry) {
    return Source{
        .text = "#include <value.h>\ntemplate <int> __global__ void k(int* p) { *p = VALUE; }",
        .entry = entry,
        .include_dirs = include_dirs};
  };
  Runtime runtime(options());
  CHECK(written_by(runtime.kernel(source("k<1>")), runtime) == 1);
  SUBCASE("an edit, seen by a compile") {
    write("far/value.h", "#define VALUE 2");
    runtime.compile(source("k<2>"));
  }
  SUBCASE("a header that hides another, seen by a stored kernel") {
    write("near/value.h", "#define VALUE 2");
    Runtime(options()).compile(source("k<2>"));
    CHECK(written_by(runtime.kernel(source("k<2>")), runtime) == 2);
  }
  CHECK(written_by(runtime.kernel(source("k<1>")), runtime) == 2);
}

TEST_CASE_FIXTURE(FillProject, "a header that is edited while preload() loads is seen") {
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

TEST_CASE_FIXTURE(Simulation, "a template that is edited while preload() walks its plan is seen") {
  std::function<void()> on_first_render;
  backend.on_render = [&] {
    if (on_first_render) std::exchange(on_first_render, {})();
  };
  Runtime runtime = start();
  on_first_render = [&] {
    const fs::path manifest = *this / "templates/fill/template.json";
    write(manifest, replace_all(read_file(manifest), "k{{n}}", "k{{n + 100}}"));
    runtime.refresh();
  };

  runtime.preload(plan(1, 2));
  runtime.seal();
  CHECK(call(runtime, 1) == 101);
  CHECK(call(runtime, 2) == 102);
}

}  // namespace
}  // namespace stoker::test
