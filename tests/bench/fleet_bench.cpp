// How much sooner eight machines finish a plan than one. Each is a `stoker prewarm -j 1` with a
// store of its own, and the compiler sleeps for each kernel, so that one computer can play them
// all.

#include <fmt/core.h>

#include <cstdlib>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/text.hpp"
#include "tests/bench/support/bench.hpp"
#include "tests/bench/support/processes.hpp"
#include "tests/support/redis_server.hpp"

namespace stoker::bench {
namespace {

constexpr int kWorkers = 8;

struct Run {
  double seconds = 0;
  std::size_t compiled_twice = 0;
};

Run run_fleet(int workers, std::size_t kernels, double seconds_each) {
  const TempDirectory directory;
  const test::RedisServer server;
  write_file(
      directory / "nvcc",
      fmt::format("#!/bin/sh\nexec '{}/tests/doubles/sleeping_nvcc.sh' '{}' {} nvcc \"$@\"\n",
                  STOKER_SOURCE_DIR, (directory / "batches").string(), seconds_each));
  fs::permissions(directory / "nvcc", fs::perms::owner_all);
  write_file(directory / "fill/fill.cuh",
             "template <int N> __global__ void fill(int* y) { *y = N; }");
  write_file(directory / "fill/template.json",
             R"({"name": "fill", "params": {"n": {"type": "int"}},
                 "cuda": {"source": "fill.cuh", "entry": "fill<{{n}}>"}})");
  write_file(directory / "plan.json", fmt::format(R"({{"targets": ["sm_90a"], "kernels": [
                              {{"template": "./fill", "with": {{"n": {{"from": 1, "to": {}}}}}}}]}})",
                                                  kernels));
  ::setenv("STOKER_JIT_STANDBY_TIME", "0", 1);  // The sleeping nvcc has no front end.
  ::setenv("STOKER_JIT_REMOTE", server.url().c_str(), 1);
  ::setenv("STOKER_JIT_NVCC_COMPILER", (directory / "nvcc").c_str(), 1);

  std::vector<Command> commands(workers);
  for (int worker = 0; worker < workers; ++worker) {
    commands[worker] = {kStoker, "prewarm",     directory / "plan.json",           "-j",
                        "1",     "--cache-dir", directory / std::to_string(worker)};
  }
  const Cost cost = run_commands(commands, workers);

  const std::string log = read_file(directory / "batches");
  const std::string numbers = replace_all(trim(log), "\n", " ");
  const std::vector<std::string_view> compiled = split(numbers, ' ');
  if (std::set(compiled.begin(), compiled.end()).size() != kernels) {
    throw std::runtime_error("not every kernel was compiled");
  }
  print_figure(fmt::format("{} at once", workers),
               fmt::format("{:.1f} s wall, {:.1f} s CPU, {} batches", cost.wall_seconds,
                           cost.cpu_seconds, split(trim(log), '\n').size()));
  return {cost.wall_seconds, compiled.size() - kernels};
}

void benchmark(bool trial) {
  const std::size_t kernels = trial ? 32 : 128;
  // Long, since the workers' own CPU time is shared among the cores of one computer.
  const double seconds_each = trial ? 0.05 : 1.5;
  fmt::print("{} kernels that take {} s each\n", kernels, seconds_each);
  const Run alone = run_fleet(1, kernels, seconds_each);
  const Run together = run_fleet(kWorkers, kernels, seconds_each);
  print_at_least("sooner", alone.seconds / together.seconds, 6, "times");
  if (together.compiled_twice > 0) {
    throw std::runtime_error(
        fmt::format("{} kernels were compiled twice", together.compiled_twice));
  }
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) { return stoker::bench::run(argc, argv, stoker::bench::benchmark); }
