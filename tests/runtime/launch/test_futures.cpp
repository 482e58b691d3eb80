#include <chrono>
#include <thread>
#include <vector>

#include "tests/runtime/launch/fixture.hpp"

using namespace stoker;
using namespace stoker::test;
using namespace std::chrono_literals;

TEST_CASE("a future has a deadline, and the work goes on after it") {
  const Engine engine;
  Runtime runtime(engine.options());
  engine.hold();
  const KernelFuture future = runtime.request("fill", {{"n", 2}});
  CHECK_FALSE(future.ready());
  CHECK_FALSE(future.wait_for(1ms));
  CHECK_THROWS_AS(future.get(KernelFuture::Clock::now() + 1ms), Timeout);
  engine.let_go();
  CHECK((future.get() == runtime.kernel("fill", {{"n", 2}})));
  CHECK(runtime.request("fill", {{"n", 2}}).ready());
  CHECK(runtime.counters().wait_seconds > 0);

  CHECK_CONTAINS(error_of<CompileError>([&] { runtime.request("fill", {{"n", 13}}).get(); }),
                 "unlucky");
  CHECK_THROWS_AS(runtime.request("fill", {{"n", 0}}), InputError);
}

TEST_CASE("a compile is stopped when its last request is cancelled") {
  const Engine engine;
  Runtime runtime(engine.options({{"JOBS", "1"}}));
  engine.hold();
  const KernelFuture first = runtime.request("fill", {{"n", 2}});
  const KernelFuture second = runtime.request("fill", {{"n", 2}});
  engine.await_held();
  runtime.request("fill", {{"n", 3}}).cancel();
  first.cancel();
  CHECK_THROWS_AS(first.get(), Cancelled);

  SUBCASE("not before") {
    engine.let_go();
    CHECK_NOTHROW(second.get());
    CHECK(engine.compiles() == 1);
  }
  SUBCASE("and a later request starts it again") {
    second.cancel();
    while (!fs::is_empty(engine / "tmp")) std::this_thread::sleep_for(1ms);
    engine.let_go();
    CHECK(fill(runtime, 2) == 2);
    CHECK(engine.compiles() == 2);
  }
  CHECK(runtime.counters().compiled == 1);
}

TEST_CASE("requests that arrive together share a batch") {
  const GpuEngine engine;
  Runtime runtime(engine.options({{"JOBS", "1"}}));
  engine.hold();
  std::vector<KernelFuture> futures = {runtime.request("fill", {{"n", 20}})};
  engine.await_held();
  for (int n = 1; n <= 8; ++n) futures.push_back(runtime.request("fill", {{"n", n}}));
  engine.let_go();
  for (const KernelFuture& future : futures) {
    while (!future.ready()) std::this_thread::sleep_for(1ms);
    CHECK(future.get().was_compiled());
  }
  CHECK(engine.compiles() == 2);
}

TEST_CASE("a request that is waited for goes ahead of background work") {
  Engine engine;
  // Every compile but the second hangs, so only the one that goes first can end.
  engine.wrap_compiler(
      "n=$(wc -l < compiles); touch held; while [ -e hold ] && [ $n = 1 ]; do sleep 0.02; done; "
      "while [ $n -gt 2 ] && [ -e held ]; do sleep 0.02; done");
  Runtime runtime(engine.options({{"JOBS", "1"}}));
  engine.hold();
  runtime.request("fill", {{"n", 1}});
  engine.await_held();
  const KernelFuture background = runtime.request("fill", {{"n", 2}});
  const KernelFuture wanted = runtime.request("fill", {{"n", 3}});
  CHECK_FALSE(wanted.wait_for(1ms));
  // Its thread takes a moment to get in line for the job slot.
  std::this_thread::sleep_for(1s);
  fs::remove(engine / "hold");
  CHECK(wanted.wait_for(5min));
  CHECK_FALSE(background.ready());
}

TEST_CASE("a Runtime ends cleanly with compiles in flight") {
  const Engine engine;
  engine.hold();
  {
    Runtime runtime(engine.options());
    for (int n = 1; n <= 6; ++n) runtime.request("fill", {{"n", n}});
    engine.await_held();
  }
  CHECK(fs::is_empty(engine / "tmp"));
  CHECK(engine.log().empty());
}

TEST_CASE("around_wait wraps only what may wait, and can interrupt it") {
  const Engine engine;
  int waits = 0;
  bool interrupt = true;
  RuntimeOptions options = engine.options();
  options.around_wait = [&](const auto& work) {
    ++waits;
    std::jthread thread(work);
    if (interrupt) return engine.await_held();  // The thread's destructor then stops it.
    thread.join();
  };
  Runtime runtime(options);
  engine.hold();
  SUBCASE("a call") { CHECK_THROWS_AS(fill(runtime, 1), Cancelled); }
  SUBCASE("a compile") { CHECK_THROWS_AS(runtime.compile("fill", {{"n", 1}}), Cancelled); }
  SUBCASE("a prewarm") { CHECK_THROWS_AS(runtime.prewarm(plan_up_to(2)), Cancelled); }
  engine.let_go();
  interrupt = false;
  CHECK(fill(runtime, 1) == 1);
  CHECK(fill(runtime, 1) == 1);
  CHECK(waits == 2);
}
