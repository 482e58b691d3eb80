// Warm lookups on two threads, against one.

#include <fmt/core.h>

#include <array>
#include <future>
#include <stdexcept>
#include <vector>

#include "tests/bench/support/bench.hpp"
#include "tests/bench/support/idle_runtime.hpp"
#include "tests/bench/support/processes.hpp"

namespace stoker::bench {
namespace {

constexpr std::array kCols = {512, 1536, 4096, 7168};

// Of all threads together. They ask for the same kernels, and their start is part of the time.
double lookups_per_second(Runtime& runtime, const std::vector<Kernel>& expected, int threads,
                          int passes) {
  const auto look_up = [&] {
    for (int pass = 0; pass < passes; ++pass) {
      for (std::size_t i = 0; i < kCols.size(); ++i) {
        if (rmsnorm(runtime, kCols[i]) != expected[i]) throw std::runtime_error("a wrong kernel");
      }
    }
  };
  const double seconds = seconds_of([&] {
    std::vector<std::future<void>> running(threads);
    for (auto& thread : running) thread = std::async(std::launch::async, look_up);
    for (auto& thread : running) thread.get();
  });
  return static_cast<double>(kCols.size()) * threads * passes / seconds;
}

void measure(bool trial) {
  Runtime runtime = idle_runtime();
  std::vector<Kernel> kernels;
  kernels.reserve(kCols.size());
  for (const int cols : kCols) kernels.push_back(rmsnorm(runtime, cols));

  const int passes = trial ? 1000 : 2'000'000;
  std::vector<double> one;
  std::vector<double> two;
  for (int round = 0; round < 21; ++round) {
    one.push_back(lookups_per_second(runtime, kernels, 1, passes));
    two.push_back(lookups_per_second(runtime, kernels, 2, passes));
  }
  fmt::print("Warm lookups of {} kernels, with {} cores\n", kernels.size(), cores());
  print_figure("1 thread", fmt::format("{:.1f} million a second", median(one) / 1e6));
  print_figure("2 threads", fmt::format("{:.1f} million a second", median(two) / 1e6));
  print_at_least("throughput", median(two) / median(one), 1.8, "times as much");
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) { return stoker::bench::run(argc, argv, stoker::bench::measure); }
