// A real deployment and one ten times its size: neither time nor memory may grow faster.

#include <fmt/core.h>
#include <sys/resource.h>

#include <latch>
#include <thread>
#include <vector>

#include "tests/bench/support/bench.hpp"
#include "tests/bench/support/processes.hpp"
#include "tests/stress/fill.hpp"
#include "tests/stress/processes.hpp"

namespace stoker::stress {
namespace {

constexpr int kFactor = 10;
constexpr double kNoise = 1.2;

struct Usage {
  double cpu_seconds;  // With the compilers'.
  double peak_mib;     // Without.
};

Usage in_new_process(const std::function<void()>& work) {
  auto& result = shared_with_children<Usage>();
  const pid_t child = start_child([&] {
    work();
    rusage own{};
    ::getrusage(RUSAGE_SELF, &own);
    result = {bench::own_cpu_seconds() + bench::children_cpu_seconds(),
              static_cast<double>(own.ru_maxrss) / 1024};
  });
  if (wait_for(child) != 0) throw std::runtime_error("a run failed");
  return result;
}

// Returns whether the growth was within bounds.
bool compare(std::string_view what, int size, const std::function<void(int size)>& work) {
  const Usage small = in_new_process([&] { work(size); });
  const Usage large = in_new_process([&] { work(kFactor * size); });
  fmt::print("{}: {} and {}\n", what, size, kFactor * size);
  const double time = large.cpu_seconds / small.cpu_seconds;
  const double memory = large.peak_mib / small.peak_mib;
  bench::print_figure("CPU time", fmt::format("{:.3f} s and {:.3f} s, {:.1f} times",
                                              small.cpu_seconds, large.cpu_seconds, time));
  bench::print_figure("peak memory", fmt::format("{:.0f} MiB and {:.0f} MiB, {:.1f} times",
                                                 small.peak_mib, large.peak_mib, memory));
  return time <= kFactor * kNoise && memory <= kFactor;
}

void expect(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

void stress(bool trial) {
  const Fill fill;
  const int kernels = trial ? 4 : 400;
  const auto preload = [&](bool is_cold) {
    return [&fill, is_cold](int count) {
      Runtime runtime(fill.options(std::to_string(count)));
      const PrewarmReport report = runtime.preload(Fill::plan("value", count));
      const std::uint64_t all = count;
      expect(report.loaded == all && report.compiled == (is_cold ? all : 0), "a wrong count");
    };
  };
  bool is_linear = compare("Kernels, compiled and loaded", kernels, preload(true));
  is_linear &= compare("Kernels, found and loaded", kernels, preload(false));

  // They start together, and find the kernels not yet loaded.
  is_linear &= compare("Threads, each with 100,000 calls", trial ? 2 : 64, [&](int count) {
    Runtime runtime(fill.options(std::to_string(kernels)));
    std::latch start(count);
    std::vector<std::jthread> threads(count);
    for (int i = 0; i < count; ++i) {
      threads[i] = std::jthread([&, i] {
        start.arrive_and_wait();
        for (int call = 0; call < 100'000; ++call) {
          Fill::call(runtime, 1 + (i + call) % kernels, 1, OnMiss::error);
        }
      });
    }
    threads.clear();
    expect(runtime.counters().loaded == std::uint64_t(kernels), "a kernel was loaded twice");
  });

  is_linear &= compare("Combinations of a plan", trial ? 1000 : 1'000'000, [&](int count) {
    Runtime runtime(fill.options("empty"));
    const PrewarmReport report = runtime.prewarm(Fill::plan("rows", count), {.check = true});
    expect(report.requested == std::uint64_t(count) && report.distinct == 7, "a wrong count");
  });
  expect(is_linear || trial, "time or memory grew faster than the work");
}

}  // namespace
}  // namespace stoker::stress

int main(int argc, char** argv) { return stoker::bench::run(argc, argv, stoker::stress::stress); }
