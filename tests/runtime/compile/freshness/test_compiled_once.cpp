#include <fmt/core.h>

#include <atomic>
#include <deque>
#include <thread>

#include "base/text.hpp"
#include "tests/runtime/compile/freshness/project.hpp"
#include "tests/support/forked.hpp"

using namespace stoker;
using namespace stoker::test;

namespace {

// Holds a compile until the file "go" is there, or the sandbox is gone.
constexpr const char* kHold =
    "touch started; while [ ! -e go ] && [ -e started ]; do sleep 0.02; done";

// Options that send `waiting` once the Runtime says that it waits for someone.
RuntimeOptions telling(const Project& project, const Signal& waiting) {
  RuntimeOptions options = project.options();
  options.log = [&waiting](LogLevel, std::string_view message) {
    if (message.starts_with("waiting for process ") && contains(message, "project.cu"))
      waiting.send();
  };
  return options;
}

}  // namespace

TEST_CASE(
    "processes that want one cold key cause one compile, and the others say what they wait for") {
  ON_EVERY_COMPILER_PROGRAM(project);
  project.wrap_compiler(kHold);
  const Signal waiting;
  Forked owner([&] { CHECK(project.get() == "compiled 1"); });
  await_file(project / "started");
  std::deque<Forked> others;
  for (int i = 0; i < 3; ++i) {
    others.emplace_back([&] {
      Runtime runtime(telling(project, waiting));
      CHECK(project.get(runtime) == "cached 1");
    });
    waiting.await();
  }
  project.write("go", "");
  CHECK(owner.passed());
  for (Forked& other : others) CHECK(other.passed());
  CHECK(project.compiles() == 1);
}

TEST_CASE("those who waited get the owner's error, and a later call tries again") {
  Project project;
  project.wrap_compiler(std::string(kHold) + "; [ -e mended ] || { echo out of luck; exit 1; }");
  const Signal waiting;
  Runtime runtime(project.options());
  Runtime other(telling(project, waiting));
  std::string owners;
  std::string waiters;
  std::jthread owner([&] { owners = error_of<CompileError>([&] { project.get(runtime); }); });
  await_file(project / "started");
  std::jthread waiter([&] { waiters = error_of<CompileError>([&] { project.get(other); }); });
  waiting.await();
  project.write("go", "");
  owner.join();
  waiter.join();
  CHECK_CONTAINS(owners, "out of luck");
  CHECK(waiters == owners);
  CHECK(runtime.counters().batches == 1);
  CHECK(other.counters().batches == 0);

  project.write("mended", "");
  CHECK(project.get(runtime) == "compiled 1");
}

TEST_CASE("an owner that is killed does not hold the others up") {
  Project project;
  project.settings["JOBS"] = "1";
  // Only the first compile hangs, and it outlives its owner.
  project.wrap_compiler(fmt::format("[ -e started ] || {{ {}; exit 1; }}", kHold));
  Forked owner([&] { project.get(); });
  await_file(project / "started");

  const Signal waiting;
  Forked waiter([&] {
    Runtime runtime(telling(project, waiting));
    CHECK(project.get(runtime) == "compiled 1");
  });
  waiting.await();
  owner.kill();
  CHECK(waiter.passed());
  CHECK(project.get() == "cached 1");
}

TEST_CASE("cancelling ends the compiler and keeps finished work") {
  Project project;
  project.settings["JOBS"] = "1";
  project.wrap_compiler(fmt::format("[ $(wc -l < compiles) != 2 ] || {{ {}; }}", kHold));
  Plan plan{.items = {project.source()}};
  project.flags = {"-DSECOND"};
  plan.items.emplace_back(project.source());

  Runtime runtime(project.options());
  std::jthread canceller([&] {
    await_file(project / "started");
    runtime.cancel();
  });
  CHECK_THROWS_AS(runtime.prewarm(plan), Cancelled);
  CHECK(fs::is_empty(project / "tmp"));
  const PrewarmReport resumed = Runtime(project.options()).prewarm(plan);
  CHECK(resumed.cached == 1);
  CHECK(resumed.compiled == 1);
}

TEST_CASE("ranks with one plan compile each kernel once, and in one batch") {
  Project project(platforms()[1]);
  project.wrap_compiler();
  const Plan plan = read_plan(STOKER_SOURCE_DIR "/examples/plan.json");
  std::deque<Forked> ranks;
  for (int rank = 0; rank < 4; ++rank) {
    ranks.emplace_back([&] {
      const PrewarmReport report = Runtime(project.options()).prewarm(plan);
      CHECK(report.cached + report.compiled == 8);
    });
  }
  for (Forked& rank : ranks) CHECK(rank.passed());
  CHECK(project.compiles() == 1);
}

TEST_CASE("a child that is forked during a compile waits for it like any other process") {
  Project project;
  project.wrap_compiler(kHold);
  const Signal waiting;
  Runtime runtime(telling(project, waiting));
  std::jthread owner([&] { CHECK(project.get(runtime) == "compiled 1"); });
  await_file(project / "started");
  Forked child([&] { CHECK(project.get(runtime) == "cached 1"); });
  waiting.await();
  project.write("go", "");
  CHECK(child.passed());
  CHECK(project.compiles() == 1);
}

TEST_CASE("a fork at any moment leaves parent and child working" *
          doctest::skip(!kCanForkBusyThreads)) {
  const Project project;
  Runtime runtime(project.options());
  const auto use = [&](const std::string& flag) {
    Source source = project.source();
    source.flags = {flag};
    runtime.refresh();
    runtime.kernel(source).launch({.grid = {4}}, 1);
    runtime.current_device().synchronize();
  };
  use("-DWARM");
  std::atomic<bool> done = false;
  std::jthread looking([&] {
    while (!done) use("-DWARM");
  });
  std::jthread compiling([&] {
    for (int i = 0; !done; ++i) use(fmt::format("-DCOLD={}", i));
  });
  for (int i = 0; i < 40; ++i) {
    Forked child([&] { use(i % 20 == 0 ? fmt::format("-DCHILD={}", i) : "-DWARM"); });
    CHECK(child.passed());
  }
  done = true;
  looking.join();
  compiling.join();
  CHECK(runtime.store().verify().problems.empty());
  CHECK_FALSE(contains(project.log(), "warning"));
}

TEST_CASE("a compiler that exits 0 with no or wrong output gets nothing stored") {
  ON_EVERY_COMPILER_PROGRAM(project);
  project.settings[project.platform.compiler_setting] = project.script(
      "wrapper/bin/compiler", fmt::format(R"(
    '{}' "$@" || exit
    case "$*" in *--dryrun*|*" -v "*) exit ;; esac
    for word; do [ "$last" = -o ] && cp '{}' "$word"; last=$word; done; true)",
                                          project.compiler(), (project / "output").string()));
  for (const char* output : {"", "garbage"}) {
    project.write("output", output);
    CHECK_THROWS_AS(project.get(), CompileError);
  }
  CHECK(Runtime(project.options()).store().stats().entries == 0);
}
