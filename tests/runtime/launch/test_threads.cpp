// The scheduler with real threads, compilers and forks.

#include <thread>

#include "tests/runtime/launch/fixture.hpp"
#include "tests/support/forked.hpp"
#include "tests/support/wait.hpp"

using namespace stoker;
using namespace stoker::test;

TEST_CASE("a Runtime ends cleanly with compiles in flight") {
  const FillProject project;
  project.hold();
  {
    Runtime runtime(project.options());
    for (int n = 1; n <= 6; ++n) runtime.request("fill", {{"n", n}});
    project.await_held();
  }
  CHECK(fs::is_empty(project / "tmp"));
  CHECK(project.log().empty());
}

TEST_CASE("around_wait wraps only what may wait, and can interrupt it") {
  const FillProject project;
  int waits = 0;
  bool interrupt = true;
  RuntimeOptions options = project.options();
  options.around_wait = [&](const auto& work) {
    ++waits;
    std::jthread thread(work);
    if (interrupt) return project.await_held();  // The thread's destructor then stops it.
    thread.join();
  };
  Runtime runtime(options);
  project.hold();
  SUBCASE("a call") { CHECK_THROWS_AS(fill(runtime, 1), Cancelled); }
  SUBCASE("a compile") { CHECK_THROWS_AS(runtime.compile("fill", {{"n", 1}}), Cancelled); }
  SUBCASE("a prewarm") { CHECK_THROWS_AS(runtime.prewarm(plan_up_to(2)), Cancelled); }
  project.let_go();
  interrupt = false;
  CHECK(fill(runtime, 1) == 1);
  CHECK(fill(runtime, 1) == 1);
  CHECK(waits == 2);
}

TEST_CASE("a child that is forked during a background compile gets the kernel too") {
  const FillProject project;
  Runtime runtime(project.options({{"ON_MISS", "fallback"}}));
  runtime.preload(plan_up_to(1));
  project.hold();
  CHECK(fill(runtime, 40) == -40);
  project.await_held();
  Forked child([&] {
    project.let_go();
    wait_until("the exact kernel", [&] { return fill(runtime, 40) == 40; });
  });
  CHECK(child.passed());
  runtime.request("fill", {{"n", 40}}).get();
  CHECK(fill(runtime, 40) == 40);
  CHECK(project.compiles() == 3);
}
