#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "base/process.hpp"
#include "runtime/action/job_budget.hpp"
#include "runtime/action/scratch.hpp"
#include "tests/support/check.hpp"
#include "tests/support/forked.hpp"
#include "tests/support/sandbox.hpp"

using namespace stoker;
using namespace stoker::action;
using namespace stoker::test;
using namespace std::chrono_literals;

namespace {

const auto kNever = [] { return false; };

Process shell(const Sandbox& box, const std::string& script, std::chrono::seconds limit = 600s) {
  return {{"/bin/sh", "-c", script}, {"PATH=/usr/bin:/bin"}, box / "tmp", limit};
}

}  // namespace

TEST_CASE("a program's words and its end are reported") {
  const Sandbox box;
  CHECK(run_process(shell(box, "echo out; echo err >&2; cat"), kNever).output == "out\nerr\n");
  CHECK(run_process(shell(box, "printf no; exit 3"), kNever).output ==
        "no\nsh exited with status 3");
  CHECK_CONTAINS(run_process(shell(box, "kill -9 $$"), kNever).output, "signal 9");
  CHECK_CONTAINS(error_of<ToolchainError>([&] { run_process({{"/no/cc"}, {}, "/", 1s}, kNever); }),
                 "cannot start /no/cc");
}

TEST_CASE("a child that keeps the output open does not hold the caller up") {
  const Sandbox box;
  CHECK(run_process(shell(box, "sleep 1000 & echo done"), kNever).output == "done\n");
}

TEST_CASE("a program inherits none of the host's descriptors") {
  const Sandbox box;
  const Descriptor kept_open(::dup(STDERR_FILENO));
  const std::string script = "test ! -e /proc/self/fd/" + std::to_string(kept_open.get());
  CHECK(run_process(shell(box, script), kNever).succeeded);
}

TEST_CASE("a program is stopped at its time limit") {
  const Sandbox box;
  CHECK_CONTAINS(error_of<CompileError>([&] { run_process(shell(box, "sleep 1000", 1s), kNever); }),
                 "COMPILE_TIMEOUT");
}

TEST_CASE("cancelling ends a program's children too") {
  const Sandbox box;
  std::atomic<bool> cancelled = false;
  std::jthread canceller([&] {
    await_file(box / "tmp/ready");
    cancelled = true;
  });
  CHECK_THROWS_AS(run_process(shell(box, "exec 9>held; flock 9; sleep 1000 & touch ready; wait"),
                              [&] { return cancelled.load(); }),
                  Cancelled);
  CHECK(run_process(shell(box, "flock -w 300 held true"), kNever).succeeded);
}

TEST_CASE("a host with a thread that reaps every child still gets a program's status") {
  const Sandbox box;
  Forked child([&] {
    std::jthread reaper([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        if (::wait(nullptr) < 0) std::this_thread::yield();
      }
    });
    for (int i = 0; i < 10; ++i) CHECK(run_process(shell(box, "exit 3"), kNever).status == 3);
  });
  CHECK(child.passed());
}

TEST_CASE("a host that ignores SIGCHLD still gets a program's output and status") {
  const Sandbox box;
  Forked child([&] {
    std::signal(SIGCHLD, SIG_IGN);
    CHECK(run_process(shell(box, "echo fine"), kNever).output == "fine\n");
    CHECK(run_process(shell(box, "echo '$no'; exit 3"), kNever).output ==
          "$no\nsh exited with status 3");
  });
  CHECK(child.passed());
}

TEST_CASE("the job budget follows the cgroup's cores and memory") {
  const Sandbox box;
  const fs::path root = box / "root";
  const int unlimited = default_job_budget(root);
  box.write("root/proc/self/cgroup", "4:cpu,cpuacct:/pod\n0::/pod/container\n");
  box.write("root/sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
  box.write("root/sys/fs/cgroup/cpu,cpuacct/pod/cpu.cfs_quota_us", "-1\n");
  box.write("root/sys/fs/cgroup/cpu,cpuacct/pod/cpu.cfs_period_us", "100000\n");
  CHECK(default_job_budget(root) == unlimited);

  SUBCASE("a parent's cores") { box.write("root/sys/fs/cgroup/pod/cpu.max", "50000 100000\n"); }
  SUBCASE("memory") { box.write("root/sys/fs/cgroup/pod/container/memory.max", "1000000000\n"); }
  SUBCASE("a name with colons") {
    box.write("root/proc/self/cgroup", "0::/pod.slice:runtime:id\n");
    box.write("root/sys/fs/cgroup/pod.slice:runtime:id/cpu.max", "50000 100000\n");
  }
  SUBCASE("version 1") {
    box.write("root/sys/fs/cgroup/cpu,cpuacct/pod/cpu.cfs_quota_us", "100000\n");
  }
  CHECK(default_job_budget(root) == 1);
}

TEST_CASE("what killed processes left behind is swept, and nothing else") {
  const Sandbox box;
  for (const char* name :
       {"stoker-work-dead", "stoker-work-busy", "stoker-failed-today", "other"}) {
    box.write(fs::path("tmp") / name / "file", "");
    fs::last_write_time(box / "tmp" / name, fs::file_time_type::clock::now() - 1h);
  }
  const Descriptor busy = mark_in_use(box / "tmp/stoker-work-busy");
  sweep_scratch(box / "tmp");
  CHECK_FALSE(fs::exists(box / "tmp/stoker-work-dead"));
  CHECK(std::distance(fs::directory_iterator(box / "tmp"), {}) == 3);
}
