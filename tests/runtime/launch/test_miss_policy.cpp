#include <chrono>
#include <vector>

#include "tests/runtime/launch/simulation.hpp"

using namespace stoker;
using namespace stoker::test;
using namespace std::chrono_literals;

TEST_CASE_FIXTURE(Simulation,
                  "`error` names the template and its values, and lets a stored kernel through") {
  Runtime runtime = start({{"ON_MISS", "error"}});
  CHECK_CONTAINS(error_of<MissError>([&] { call(runtime, 5); }),
                 "fill n=5 for host is not in the store");
  CHECK_THROWS_AS(runtime.kernel(Source{.text = "text"}), MissError);
  CHECK(batches.empty());

  start().compile("fill", {{"n", 5}});
  CHECK(call(runtime, 5) == 5);
  CHECK(log().empty());
  CHECK(call(runtime, 6, OnMiss::warn) == 6);
  CHECK(call(runtime, 6) == 6);
  CHECK(log() ==
        "warning: fill n=6 for host is not in the store; the request waits for the compiler\n");
}

TEST_CASE_FIXTURE(Simulation,
                  "`fallback` answers while the compiler is still busy, and switches over") {
  Runtime runtime = start({{"ON_MISS", "fallback"}});
  CHECK(runtime.preload(plan(1, 1)).loaded == 2);

  CHECK(call(runtime, 40) == 0);
  during[2] = [&] {
    const Kernel fallback = runtime.kernel("fill", {{"n", 40}});
    CHECK(fallback.is_fallback());
    CHECK_CONTAINS(error_of<InputError>([&] { fallback.launch({}, 40); }), "use call()");
    CHECK(call(runtime, 1) == 1);
  };
  time->join();
  CHECK(call(runtime, 40) == 40);
  CHECK_FALSE(runtime.kernel("fill", {{"n", 40}}).is_fallback());
  CHECK(runtime.counters().fallbacks == 2);
  CHECK(batches == Batches{"0 1", "40"});
}

TEST_CASE_FIXTURE(Simulation,
                  "a kernel that does not compile stays on its fallback, with one warning") {
  Runtime runtime = start({{"ON_MISS", "fallback"}});
  runtime.preload(plan(1, 1));
  // Tries are 1, 2, 4 and 8 s apart.
  for (int tenths = 0; tenths < 200; ++tenths) {
    CHECK(call(runtime, 13) == 0);
    time->join();
    time->advance(100ms);
  }
  CHECK(runtime.counters().failed == 5);
  CHECK(count_of(log(), "warning: fill n=13 stays on its fallback") == 1);
  CHECK_CONTAINS(log(), "unlucky");

  CHECK_FALSE(runtime.kernel(Source{.text = "text"}).is_fallback());
  CHECK_CONTAINS(log(), "the request waits for the compiler");
}

TEST_CASE_FIXTURE(
    Simulation,
    "sealing with `fallback` loads the fallback kernels, and a failed load is tried again") {
  Runtime runtime = start();
  runtime.preload(plan(1, 2));
  runtime.seal(OnMiss::fallback);
  CHECK(batches == Batches{"1 2", "0"});

  backend.on_load = [](const std::string&) { throw DriverError("out of memory"); };
  CHECK(call(runtime, 9) == 0);
  time->join();
  backend.on_load = [](const std::string&) {};
  CHECK(call(runtime, 9) == 0);
  time->advance(1s);
  CHECK(call(runtime, 9) == 0);
  time->join();
  CHECK(call(runtime, 9) == 9);
  CHECK(count_of(log(), "stays on its fallback") == 1);
  CHECK(batches.size() == 3);
}

TEST_CASE_FIXTURE(Simulation, "seal() changes the policy, and its hook hears of every later miss") {
  Runtime runtime = start();
  CHECK(call(runtime, 1) == 1);
  std::vector<Miss> misses;
  runtime.seal(OnMiss::error, [&](const Miss& miss) { misses.push_back(miss); });
  CHECK(call(runtime, 1) == 1);
  CHECK_THROWS_AS(call(runtime, 2), MissError);
  CHECK(call(runtime, 3, OnMiss::compile) == 3);
  request(runtime, 4).get();
  REQUIRE(misses.size() == 3);
  CHECK(misses[0].template_name == "fill");
  CHECK(misses[0].values == TextValues{{"n", "2"}});
  CHECK(misses[0].reason == "new");
  CHECK(misses[2].kernel == "fill n=4");
}
