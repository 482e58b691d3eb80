// Ten million launches with misses, evictions and forks, which must leave nothing behind.

#include <fmt/core.h>
#include <malloc.h>

#include <thread>
#include <vector>

#include "tests/bench/support/bench.hpp"
#include "tests/stress/fill.hpp"
#include "tests/stress/processes.hpp"

namespace stoker::stress {
namespace {

constexpr int kThreads = 4;
constexpr int kResident = 8;  // Kernels that the server keeps launching.
constexpr int kNewEachRound = 24;
constexpr std::int64_t kHeapNoise = 256 << 10;

struct Holdings {
  std::int64_t heap_bytes, descriptors, threads, files;
};

std::int64_t entries_of(const fs::path& directory) {
  return std::distance(fs::directory_iterator(directory), {});
}

Holdings holdings(const Fill& fill) {
  const struct mallinfo2 heap = ::mallinfo2();
  return {static_cast<std::int64_t>(heap.uordblks + heap.hblkhd), entries_of("/proc/self/fd"),
          entries_of("/proc/self/task"),
          std::distance(fs::recursive_directory_iterator(fill.scratch()), {})};
}

// A Runtime keeps what it has loaded, so new kernels come through one that ends with the round.
std::uint64_t miss_new_kernels(const RuntimeOptions& options, int round) {
  Runtime visitor(options);
  const int first = 1000 + round * kNewEachRound;
  std::vector<KernelFuture> futures;
  for (int value = first; value < first + kNewEachRound; ++value) {
    futures.push_back(visitor.request("fill", {{"value", value}}));
  }
  Fill::call(visitor, first, 1, OnMiss::fallback);
  for (const KernelFuture& future : futures) future.get();
  visitor.request("fill", {{"value", -first}});  // Abandoned.
  return visitor.counters().compiled;
}

void stress(bool trial) {
  const int rounds = trial ? 6 : 40;
  const int launches = trial ? 1000 : 10'000'000 / rounds / kThreads;
  const Fill fill;
  ::setenv("TMPDIR", fill.scratch().c_str(), 1);
  RuntimeOptions options = fill.options("store");
  options.settings["CACHE_MAX_SIZE"] = "256KiB";
  options.log = [](LogLevel level, std::string_view message) {
    if (level == LogLevel::warning) fmt::print(stderr, "warning: {}\n", message);
  };
  Runtime server(options);
  server.preload(Fill::plan("value", kResident));

  std::uint64_t compiled = 0;
  Holdings settled{};
  for (int round = 0; round < rounds; ++round) {
    std::vector<std::jthread> threads(kThreads);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < launches; ++i) {
          Fill::call(server, 1 + i % kResident, 1 + round * launches + i, OnMiss::error);
        }
      });
    }
    const pid_t child = start_child([&] {
      server.compile("fill", {{"value", 100 + round}});
      Fill::call(server, 1, 1, OnMiss::error);
    });
    compiled += miss_new_kernels(options, round);
    threads.clear();
    if (wait_for(child) != 0) throw std::runtime_error("a forked child failed");
    server.store().stats();
    if (round == rounds / 4) settled = holdings(fill);
  }

  const Holdings last = holdings(fill);
  const std::uint64_t kept = server.store().stats().entries;
  bench::print_figure("launches, forks",
                      fmt::format("{}, {}", rounds * launches * kThreads, rounds));
  bench::print_figure("kernels compiled, and left in the store",
                      fmt::format("{}, {}", compiled, kept));
  fmt::print("After a quarter of the rounds, and at the end\n");
  const auto show = [&](const char* what, std::int64_t Holdings::* count) {
    bench::print_figure(what, fmt::format("{} and {}", settled.*count, last.*count));
    return last.*count - settled.*count;
  };
  bool leaks = show("bytes of heap", &Holdings::heap_bytes) > kHeapNoise;
  leaks |= show("descriptors", &Holdings::descriptors) > 0;
  leaks |= show("threads", &Holdings::threads) > 0;
  leaks |= show("temporary files", &Holdings::files) > 0;
  if (leaks) throw std::runtime_error("something leaked");
  if (kept >= compiled && !trial) throw std::runtime_error("nothing was evicted");
}

}  // namespace
}  // namespace stoker::stress

int main(int argc, char** argv) { return stoker::bench::run(argc, argv, stoker::stress::stress); }
