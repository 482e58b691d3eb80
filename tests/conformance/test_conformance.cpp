// What every back end has to do, through the public API alone. Where a device runs code, a test
// checks the results. Where it is a stand-in, it checks the launch that was delivered.

#include <algorithm>
#include <cmath>
#include <latch>
#include <numeric>
#include <thread>

#include "tests/conformance/subject.hpp"
#include "tests/support/check.hpp"

using namespace stoker;
using namespace stoker::test;
using doubles::bytes_of;
using doubles::Extent;
using Ints = std::vector<int>;

namespace {

constexpr int kLineWords = 32;  // As in kernels/portable.h.

struct Fixture {
  Kernel kernel(const char* name) { return device.kernel(subject.source("several.h"), name); }

  Buffer<int> lines(int count) const { return {device, Ints(count * kLineWords)}; }

  // The first word of each line.
  static Ints heads(const Buffer<int>& buffer, void* stream = nullptr) {
    const Ints all = buffer.read(stream);
    Ints words;
    for (std::size_t i = 0; i < all.size(); i += kLineWords) words.push_back(all[i]);
    return words;
  }

  // The only launch since the last, once it has finished without a fault.
  doubles::Launch delivered(void* stream = nullptr) const {
    device.synchronize(stream);
    const std::vector<doubles::Launch> launches = subject.take_launches();
    REQUIRE(launches.size() == 1);
    return launches[0];
  }

  // Runs `add` on four blocks.
  void check_add(LaunchConfig config) {
    const Buffer<int> data = lines(4);
    config.grid = {4};
    kernel("add").launch(config, data.data(), 10);
    if (subject.runs_code()) {
      CHECK(heads(data, config.stream) == Ints{10, 11, 12, 13});
      return;
    }
    const doubles::Launch launch = delivered(config.stream);
    CHECK(launch.device == device.info().ordinal);
    CHECK(launch.grid == Extent{4, 1, 1});
    CHECK(launch.cluster[0] == config.cluster.x);
    CHECK(launch.stream == config.stream);
    CHECK(launch.cooperative == config.cooperative);
    CHECK(launch.dependent == (config.dependent && has_sm_90()));
    CHECK(launch.arguments == std::vector{bytes_of(data.data()), bytes_of(10)});
  }

  bool has_sm_90() const {
    return device.info().target.starts_with("sm_") && device.info().facts.at("device.arch") >= 90;
  }

  Subject& subject = Subject::get();
  Runtime& runtime = subject.runtime();
  Device device = runtime.device(0);
};

}  // namespace

TEST_CASE_FIXTURE(Fixture, "memory keeps what is copied into it") {
  Ints values(100'003);
  std::iota(values.begin(), values.end(), -7);
  const Buffer<int> buffer(device, values);
  values[50] = 0;
  device.copy_in(buffer.data() + 50, &values[50], sizeof(int));
  CHECK(buffer.read() == values);
  CHECK_NOTHROW(device.copy_in(device.allocate(0).get(), nullptr, 0));
}

TEST_CASE_FIXTURE(Fixture, "events time the work on the default stream, which includes copies") {
  const Ints values(1 << 18, 5);
  const Buffer<int> from(device, values);
  const Buffer<int> to(device, Ints(values.size()));
  int prepared = 0;
  const Timing timing =
      device.time([&] { device.copy(to.data(), from.data(), values.size() * sizeof(int)); },
                  {.seconds = 0, .prepare = [&] { ++prepared; }});
  CHECK(timing.seconds > 0);
  CHECK(timing.runs == 3);
  CHECK(prepared == 4);  // With the warm-up.
  CHECK(to.read() == values);
}

TEST_CASE_FIXTURE(Fixture, "a kernel is picked by name from a source of several") {
  check_add({});
  kernel("nothing").launch({});
  if (!subject.runs_code()) CHECK(delivered().symbol == "nothing");
  CHECK(kernel("nothing").key() == kernel("add").key());
  CHECK_CONTAINS(error_of<InputError>([&] { kernel("nothin"); }), "'nothing'");
}

TEST_CASE_FIXTURE(Fixture, "arguments of every size arrive, and wrong ones are refused") {
  struct Pair {
    int first, second;
  };
  struct alignas(128) Map {
    long long words[16];
  };
  using Byte = signed char;
  const Kernel echo = device.kernel(subject.source("echo.h", "echo<42>"));
  const Buffer<long long> out(device, std::vector<long long>(11));
  const Pair pair = {2, -3};
  const Map map = {{9, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, -10}};
  const long long wide = 7LL << 40;

  CHECK_THROWS_AS(echo.launch({}, Byte{-1}, pair, out.data()), InputError);
  CHECK_THROWS_AS(
      echo.launch({}, Byte{-1}, pair, out.data(), Byte{4}, Byte{5}, short{-6}, 7, true, map),
      InputError);
  echo.launch({}, Byte{-1}, pair, out.data(), Byte{4}, Byte{5}, short{-6}, wide, true, map);
  if (subject.runs_code()) {
    CHECK(out.read() == std::vector<long long>{42, -1, 2, -3, 4, 5, -6, wide, 1, 9, -10});
  } else {
    CHECK(delivered().arguments == std::vector{bytes_of(Byte{-1}), bytes_of(pair),
                                               bytes_of(out.data()), bytes_of(Byte{4}),
                                               bytes_of(Byte{5}), bytes_of(short{-6}),
                                               bytes_of(wide), bytes_of(true), bytes_of(map)});
  }
}

TEST_CASE_FIXTURE(Fixture,
                  "a block's threads, or a mix kernel's vector cores, each do their part") {
  const Buffer<int> data = lines(6);
  kernel("teamwork")
      .launch({.grid = {3}, .block = {subject.speaks_ascend_c() ? 1U : 2U}}, data.data());
  if (subject.runs_code()) {
    CHECK(heads(data) == Ints{1, 2, 3, 4, 5, 6});
  } else {
    CHECK(delivered().arguments == std::vector{bytes_of(data.data())});
  }
}

TEST_CASE_FIXTURE(Fixture, "streams and launch modes") {
  check_add({});  // This gives the thread a context, which making a stream needs.
  check_add({.stream = subject.make_stream()});
  check_add({.dependent = true});
  if (!device.info().is_cpu) check_add({.cooperative = true});  // A CPU may have under four cores.
  if (has_sm_90() || device.info().target == "host") {
    check_add({.cluster = {2}});
  } else {
    CHECK_THROWS_AS(check_add({.cluster = {2}}), InputError);
  }
}

TEST_CASE_FIXTURE(Fixture, "a block gets more dynamic memory than the default 48 KiB") {
  constexpr int kWords = 15'000;
  const Buffer<int> out = lines(1);
  const auto launch = [&](std::uint32_t bytes) {
    kernel("through_shared").launch({.shared_bytes = bytes}, out.data(), kWords);
  };
  CHECK_THROWS_AS(launch(1 << 20), InputError);
  if (device.info().target.ends_with("dav-2201")) {
    CHECK_THROWS_AS(launch(32), InputError);  // This chip has none.
    return;
  }
  launch(4 * kWords);
  CHECK((subject.runs_code() ? 4 * heads(out)[0] : delivered().shared_bytes) == 4 * kWords);
}

TEST_CASE_FIXTURE(Fixture, "an empty grid and an impossible shape launch nothing") {
  const Buffer<int> data = lines(1);
  const Kernel add = kernel("add");
  add.launch({.grid = {0}}, data.data(), 5);
  CHECK_THROWS_AS(add.launch({.block = {2048}}, data.data(), 5), InputError);
  CHECK_THROWS_AS(add.launch({.grid = {1, 70'000}}, data.data(), 5), InputError);
  CHECK(heads(data) == Ints{0});
  CHECK(subject.take_launches().empty());
  check_add({});
}

TEST_CASE_FIXTURE(Fixture,
                  "a template is called with tensors, and a later Runtime compiles nothing") {
  Ints values(3 * 64);
  std::iota(values.begin(), values.end(), 0);
  const Buffer<int> x(device, values);
  for (int& value : values) value += 100;
  const auto check_call = [&](Runtime& caller) {
    const Buffer<int> y(device, Ints(values.size()));
    caller.device(0).call(
        kKernels + "/offset_rows",
        {Tensor(x.data(), DType::i32, {3, 64}), Tensor(y.data(), DType::i32, {3, 64}), Value(100)});
    if (subject.runs_code()) {
      CHECK(y.read() == values);
      return;
    }
    const doubles::Launch launch = delivered();
    CHECK(launch.grid == Extent{3, 1, 1});
    CHECK(launch.arguments == std::vector{bytes_of(x.data()), bytes_of(y.data()), bytes_of(100)});
  };
  check_call(runtime);
  Runtime later = subject.another_runtime();
  check_call(later);
  CHECK(later.counters().compiled == 0);
}

TEST_CASE_FIXTURE(Fixture, "steps run in order, on a zeroed and a persistent workspace") {
  const Buffer<int> x(device, Ints(3 * kLineWords, 1));
  const Buffer<int> y = lines(3);
  const Buffer<int> sums(device, Ints(3 * kLineWords, -1));
  const auto tensor = [](const Buffer<int>& buffer) {
    return Tensor(buffer.data(), DType::i32, {3, kLineWords});
  };
  void* const stream = subject.make_stream();
  for (int calls = 0; calls < 3; ++calls) {
    device.call(kKernels + "/two_steps", {tensor(x), tensor(y), tensor(sums)}, {.stream = stream});
    if (subject.runs_code()) {
      CHECK(heads(y, stream) == Ints(3, (subject.speaks_ascend_c() ? 201 : 101) + calls));
      continue;
    }
    CHECK(heads(sums, stream) == Ints(3));
    const std::vector<doubles::Launch> launches = subject.take_launches();
    REQUIRE(launches.size() == 2);
    CHECK(launches[0].arguments == std::vector{bytes_of(x.data()), bytes_of(sums.data())});
    CHECK(launches[1].arguments.at(2) == bytes_of(y.data()));
    CHECK(launches[1].stream == stream);
  }
}

TEST_CASE_FIXTURE(Fixture, "rmsnorm agrees with its formula") {
  constexpr int kRows = 5;
  constexpr int kCols = 1000;
  std::vector<float> x(kRows * kCols);
  std::vector<float> w(kCols);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::sin(0.37F * static_cast<float>(i)) * 3;
  for (std::size_t i = 0; i < w.size(); ++i) w[i] = 0.5F + 0.001F * static_cast<float>(i);
  const Buffer<float> in(device, x);
  const Buffer<float> weights(device, w);
  const Buffer<float> out(device, std::vector<float>(x.size()));
  device.call("rmsnorm", {Tensor(in.data(), DType::f32, {kRows, kCols}),
                          Tensor(weights.data(), DType::f32, {kCols}),
                          Tensor(out.data(), DType::f32, {kRows, kCols}), Value(0.25)});
  if (!subject.runs_code()) {
    const std::vector<std::string> arguments = delivered().arguments;
    CHECK(arguments.at(2) == bytes_of(out.data()));
    CHECK(std::ranges::count(arguments, bytes_of(0.25F)) == 1);
    return;
  }
  const std::vector<float> y = out.read();
  int wrong = 0;
  for (int row = 0; row < kRows; ++row) {
    const float* first = &x[row * kCols];
    const double scale =
        1 / std::sqrt(std::inner_product(first, first + kCols, first, 0.0) / kCols + 0.25);
    for (int col = 0; col < kCols; ++col) {
      wrong += std::abs(y[row * kCols + col] - first[col] * scale * w[col]) < 1e-3 ? 0 : 1;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE_FIXTURE(Fixture, "each device runs its own kernels, and the current one stays") {
  check_add({});
  const int current = runtime.current_device().info().ordinal;
  for (int ordinal = runtime.device_count() - 1; ordinal >= 0; --ordinal) {
    device = runtime.device(ordinal);
    CHECK(device.info().ordinal == ordinal);
    check_add({});
    CHECK(runtime.current_device().info().ordinal == current);
  }
  CHECK_THROWS_AS(runtime.device(runtime.device_count()), InputError);
}

TEST_CASE_FIXTURE(Fixture, "threads that have no context load and launch at once, each in order") {
  constexpr int kThreads = 4;
  constexpr int kLaunches = 25;
  const Buffer<int> data = lines(kThreads);
  const Source source = subject.source("several.h");
  Runtime fresh = subject.another_runtime();
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      const Kernel add = fresh.kernel(source, "add");
      for (int i = 0; i < kLaunches; ++i) add.launch({}, data.data() + thread * kLineWords, thread);
    });
  }
  threads.clear();
  if (subject.runs_code()) {
    CHECK(heads(data) == Ints{0, kLaunches, 2 * kLaunches, 3 * kLaunches});
  } else {
    CHECK(subject.take_launches().size() == kThreads * kLaunches);
  }
}

TEST_CASE_FIXTURE(Fixture, "a kernel that does not compile leaves the device usable") {
  CHECK_CONTAINS(error_of<CompileError>([&] { device.kernel({.text = "#error not today\n"}); }),
                 "not today");
  check_add({});
}
