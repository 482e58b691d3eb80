#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <latch>
#include <thread>

#include <stoker/stoker.hpp>

#include "tests/support/allocations.hpp"
#include "tests/support/check.hpp"
#include "tests/support/sandbox.hpp"

using namespace stoker;
using namespace stoker::test;

namespace {
thread_local std::size_t locks = 0;
}

// The sanitizers replace this function themselves.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
constexpr bool kCountsLocks = true;
extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  ++locks;
  return reinterpret_cast<int (*)(pthread_mutex_t*)>(::dlsym(RTLD_NEXT, "pthread_mutex_lock"))(
      mutex);
}
#else
constexpr bool kCountsLocks = false;
#endif

namespace {

struct OnHost : Sandbox {
  OnHost() {
    settings["TARGET"] = "host";
    settings["TEMPLATE_PATH"] = STOKER_SOURCE_DIR "/examples";
  }
};

}  // namespace

TEST_CASE(
    "a warm lookup takes no lock and allocates nothing, also for a token count not seen before") {
  const OnHost box;
  Runtime runtime(box.options());
  const auto look_up = [&](int rows) {
    return runtime.kernel("scale_rows", {{"dtype", "bf16"}, {"cols", 64}, {"rows", rows}});
  };
  const std::size_t cold_locks = locks;
  const Kernel small = look_up(1);
  const Kernel large = look_up(64);
  CHECK(small != large);
  CHECK((locks > cold_locks) == kCountsLocks);

  const auto before = std::pair(allocations, locks);
  int wrong = 0;
  for (int rows = 0; rows < 20'000; ++rows)
    wrong += look_up(rows % 10'000) != (rows % 10'000 < 64 ? small : large);
  const bool untouched = before == std::pair(allocations, locks);
  CHECK(untouched);
  CHECK(wrong == 0);
  CHECK(runtime.kernel("scale_rows", {{"threads", "256"}, {"cols", 64}, {"dtype", DType::bf16}}) ==
        small);
  CHECK(runtime.counters().compiled == 2);
}

TEST_CASE("a kernel comes in one call and runs in a second, or both in one") {
  const OnHost box;
  Runtime runtime(box.options());
  std::array<float, 6> x = {1, 2, 3, 4, 5, 6};
  std::array<float, 6> y{};
  const Tensor in(x.data(), DType::f32, {2, 3});
  const Tensor out(y.data(), DType::f32, {2, 3});
  const auto last = [&] {
    runtime.current_device().synchronize();
    return y.back();
  };

  runtime.call("scale_rows", {in, out});
  CHECK(last() == 12);
  const Kernel kernel =
      runtime.kernel("scale_rows", {{"dtype", DType::f32}, {"cols", 3}, {"rows", 2}});
  kernel.call({in, out, 3.0});
  CHECK(last() == 18);
  kernel.call({in, out}, {.values = {{"factor", 4}}});
  CHECK(last() == 24);
  kernel.launch({.grid = {2}, .block = {256}}, x.data(), y.data(), 5.0F);
  CHECK(last() == 30);
  kernel.launch({.grid = {0}, .block = {256}}, x.data(), y.data(), 6.0F);
  CHECK(last() == 30);
  CHECK(runtime.counters().compiled == 1);

  CHECK_CONTAINS(error_of<InputError>([&] { kernel.launch({}, x.data(), y.data()); }),
                 "takes 3 arguments, but got 2");
  CHECK_CONTAINS(error_of<InputError>([&] { kernel.launch({}, x.data(), y.data(), 5.0); }),
                 "must have 4 bytes, but has 8");
  CHECK_CONTAINS(error_of<InputError>([&] { kernel.launch({}, x.data(), y.data(), 5); }),
                 "argument 3 of scale_rows");
  CHECK_CONTAINS(error_of<InputError>([&] { kernel.launch({}, x.data(), 1.0, 5.0F); }),
                 "is a floating-point number, but its parameter is not");
  const Tensor wider(x.data(), DType::f32, {1, 6});
  CHECK_CONTAINS(error_of<InputError>([&] { kernel.call({wider, wider}); }), "cols");
}

TEST_CASE("a repeated call takes its own pointers and scalars, and is checked like the first") {
  const OnHost box;
  std::array<float, 4> x = {1, 2, 3, 4};
  for (int life = 0; life < 2; ++life) {
    Runtime runtime(box.options());
    const auto scaled = [&](float* from, std::int64_t rows, double factor) {
      std::array<float, 4> y{};
      runtime.call("scale_rows", {Tensor(from, DType::f32, {rows, 2}),
                                  Tensor(y.data(), DType::f32, {rows, 2}), factor});
      runtime.current_device().synchronize();
      return y;
    };
    CHECK((scaled(x.data(), 1, 2) == std::array<float, 4>{2, 4, 0, 0}));
    CHECK((scaled(&x[2], 1, 2) == std::array<float, 4>{6, 8, 0, 0}));
    CHECK((scaled(&x[2], 1, 3) == std::array<float, 4>{9, 12, 0, 0}));
    CHECK((scaled(x.data(), 2, 2) == std::array<float, 4>{2, 4, 6, 8}));
    CHECK(runtime.counters().memory_hits == 3);
    const Tensor row(x.data(), DType::f32, {1, 2});
    CHECK_THROWS_AS(runtime.call("scale_rows", {row, Tensor(x.data(), DType::f16, {1, 2}), 2.0}),
                    InputError);

    // All four have the same shapes and alignments, so the last two take the prepared path.
    alignas(16) std::array<float, 16> memory{};
    const auto shifted = [&](int by) {
      runtime.call("scale_rows", {Tensor(memory.data(), DType::f32, {4, 2}),
                                  Tensor(&memory[by], DType::f32, {4, 2})});
      runtime.current_device().synchronize();
    };
    CHECK_CONTAINS(error_of<InputError>([&] { shifted(4); }), "'y' is written, but overlaps 'x'");
    shifted(8);
    shifted(0);
    CHECK_CONTAINS(error_of<InputError>([&] { shifted(4); }), "'y' is written, but overlaps 'x'");
  }
}

TEST_CASE("a kernel of a source with several is picked by the name that it has there") {
  const OnHost box;
  Runtime runtime(box.options());
  const Source source{.text = R"(
    namespace a { __global__ void fill(int* p) { *p = 1; } }
    namespace b { __global__ void fill(int* p) { *p = 2; } }
    extern "C" __global__ void clear(int* p) { *p = 0; })"};
  int value = -1;
  for (const auto& [name, expected] :
       {std::pair("b::fill", 2), std::pair("clear", 0), std::pair("a::fill", 1)}) {
    runtime.kernel(source, name).launch({}, &value);
    runtime.current_device().synchronize();
    CHECK(value == expected);
  }
  CHECK(runtime.counters().compiled == 1);
  CHECK_CONTAINS(error_of<InputError>([&] { runtime.kernel(source, "fill"); }),
                 "several kernels named 'fill'");
  CHECK_CONTAINS(error_of<InputError>([&] { runtime.kernel(source, "claer"); }),
                 "did you mean 'clear'");
  CHECK_CONTAINS(error_of<InputError>([&] { runtime.kernel(source); }), "name one of");
  CHECK_CONTAINS(error_of<InputError>([&] { runtime.kernel(source, "clear").call({}); }),
                 "use launch()");
}

TEST_CASE("threads that want one cold kernel get the same one from one compile") {
  const OnHost box;
  Runtime runtime(box.options());
  constexpr int kThreads = 8;
  std::array<std::optional<Kernel>, kThreads> kernels;
  std::latch start(kThreads);
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (auto& kernel : kernels) {
      threads.emplace_back([&] {
        start.arrive_and_wait();
        kernel = runtime.kernel("scale_rows", {{"dtype", "f32"}, {"cols", 8}, {"rows", 1}});
      });
    }
  }
  for (const auto& kernel : kernels) CHECK((kernel == kernels[0]));
  CHECK(runtime.counters().compiled == 1);
}

TEST_CASE("specializations with small params differ between templates and across refresh()") {
  const OnHost box;
  for (const std::string name : {"one", "two"}) {
    box.write(name + "/op.cuh", "template <int, int> __global__ void " + name + "() {}");
    box.write(name + "/template.json",
              R"({"name": "op", "params": {"p": {"type": "int"}, "q": {"type": "int"}},
                  "cuda": {"source": "op.cuh", "entry": ")" +
                  name + R"(<{{p}}, {{q}}>"}})");
  }
  Runtime runtime(box.options());
  const auto check = [&](const char* name, int q) {
    const std::string directory = box / name;
    CHECK(runtime.kernel(directory, {{"p", 0}, {"q", q}}).key() ==
          runtime.compile(directory, {{"p", 0}, {"q", q}}).key);
  };
  check("one", 0);
  check("two", 1);
  runtime.refresh();
  check("one", 0);
  runtime.refresh();
  check("one", 1);
}

TEST_CASE("the sample plan reduces to its distinct kernels, in one batch") {
  const Sandbox box;
  const Plan plan = read_plan(STOKER_SOURCE_DIR "/examples/plan.json");
  std::vector<double> fractions;
  Runtime runtime(box.options());
  const PrewarmReport cold = runtime.prewarm(
      plan, {.progress = [&](const PrewarmProgress& now) { fractions.push_back(now.fraction); }});
  CHECK(cold.requested == 65536);
  CHECK(cold.distinct == 8);
  CHECK(cold.compiled == 8);
  CHECK(cold.batches == 1);
  CHECK(std::ranges::is_sorted(fractions));
  CHECK(fractions.back() == 1);

  const PrewarmReport warm = Runtime(box.options()).prewarm(plan);
  CHECK(warm.cached == 8);
  CHECK(warm.batches == 0);

  const auto shown = runtime.store().show(runtime.store().list().front().key.substr(0, 12));
  REQUIRE(shown.size() == 1);
  CHECK(shown[0].template_name == "scale_rows");
  CHECK_CONTAINS(shown[0].toolchain, "nvcc ");
  CHECK(std::ranges::count(shown[0].headers, "cuda_bf16.h", &TextValues::value_type::first) == 1);
}

TEST_CASE("bad input is refused before anything is compiled or stored") {
  const OnHost box;
  Runtime runtime(box.options());
  CHECK_CONTAINS(error_of<InputError>([&] { runtime.compile("rmsnrom", {}); }),
                 "did you mean 'rmsnorm'");
  CHECK_CONTAINS(error_of<InputError>([&] { runtime.kernel("scale_rows", {{"clos", 8}}); }),
                 "did you mean 'cols'");
  CHECK_CONTAINS(error_of<InputError>([&] { runtime.device(3); }), "no device 3");
  const Plan plan{.items = {Source{.text = "__global__ void k() {}"},
                            Plan::Sweep{"scale_rows", {{"cols", {"0"}}}}}};
  CHECK_CONTAINS(error_of<InputError>([&] { runtime.prewarm(plan); }), "cols");
  CHECK_FALSE(fs::exists(box / "cache"));
}

TEST_CASE("names and values may be pointers to text") {
  Sandbox box;
  const char* const words[] = {"rmsnorm", "dtype", "f32"};
  Runtime runtime(box.options());
  CHECK(runtime.render(words[0], {{words[1], words[2]}, {"cols", 8}}, "host") ==
        runtime.render("rmsnorm", {{"dtype", "f32"}, {"cols", 8}}, "host"));
}
