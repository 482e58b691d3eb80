// A real deployment and one ten times its size: neither time nor memory may grow faster.

#include <fmt/core.h>
#include <sys/resource.h>

#include <cmath>
#include <latch>
#include <thread>
#include <vector>

#include "base/process.hpp"
#include "tests/bench/support/bench.hpp"
#include "tests/bench/support/processes.hpp"
#include "tests/stress/fill.hpp"
#include "tests/stress/old_store.hpp"
#include "tests/stress/processes.hpp"

namespace stoker::stress {
namespace {

constexpr int kFactor = 10;
constexpr double kNoise = 1.2;

struct Usage {
  double cpu_seconds;  // With the compilers'.
  double peak_mib;     // Of the process itself, or of its largest child.
};

Usage in_new_process(const std::function<void()>& work, int whose = RUSAGE_SELF) {
  auto& result = shared_with_children<Usage>();
  const pid_t child = start_child([&] {
    work();
    rusage usage{};
    ::getrusage(whose, &usage);
    result = {bench::own_cpu_seconds() + bench::children_cpu_seconds(),
              static_cast<double>(usage.ru_maxrss) / 1024};
  });
  if (wait_for(child) != 0) throw std::runtime_error("a run failed");
  return result;
}

// Returns whether the growth was within bounds.
bool compare(std::string_view what, int size, const std::function<void(int size)>& work,
             int whose = RUSAGE_SELF, double allowance = 1) {
  const Usage small = in_new_process([&] { work(size); }, whose);
  const Usage large = in_new_process([&] { work(kFactor * size); }, whose);
  fmt::print("{}: {} and {}\n", what, size, kFactor * size);
  const double time = large.cpu_seconds / small.cpu_seconds;
  const double memory = large.peak_mib / small.peak_mib;
  bench::print_figure("CPU time", fmt::format("{:.3f} s and {:.3f} s, {:.1f} times",
                                              small.cpu_seconds, large.cpu_seconds, time));
  bench::print_figure("peak memory", fmt::format("{:.0f} MiB and {:.0f} MiB, {:.1f} times",
                                                 small.peak_mib, large.peak_mib, memory));
  return time <= kFactor * kNoise * allowance && memory <= kFactor;
}

// An engine's store: a format 1 store of this many kernels is migrated, exported and imported.
bool stores_are_linear(int entries) {
  const TempDirectory directory;
  const auto place = [&](const char* name, int count) {
    return directory / fmt::format("{}-{}", name, count);
  };
  for (const int count : {entries, kFactor * entries})
    in_new_process([&] { OldStore::write(place("old", count), count); });
  // Each row goes into a B-tree, at a cost that grows with the logarithm of its size.
  const double deeper = std::log(kFactor * entries) / std::log(entries);
  const auto compare_trees = [&](std::string_view what, const std::function<void(int)>& work) {
    return compare(what, entries, work, RUSAGE_SELF, deeper);
  };
  bool is_linear = compare_trees("Entries, migrated from format 1", [&](int count) {
    const OldStore store(place("old", count), count);
    store.migrate();
    store.check();
  });
  is_linear &= compare_trees("Entries, exported and imported", [&](int count) {
    cache::Cache from({.locations = {place("old", count)}});
    from.export_bundle(place("bundle", count), from.list());
    const auto report =
        cache::Cache({.locations = {place("new", count)}}).import_bundle(place("bundle", count));
    expect(std::cmp_greater_equal(report.entries, count), "entries were lost");
  });
  return is_linear;
}

// Each header is in the observer's log, the stored inputs and the depfile, and some add an option.
bool wrappers_are_linear(int headers) {
  const TempDirectory directory;
  for (const int count : {headers, kFactor * headers}) {
    std::string source;
    std::string options;
    for (int i = 0; i < count; ++i) {
      write_file(directory / fmt::format("{}/include/{}/{}.h", count, i / 20, i),
                 fmt::format("int f{}() {{ return N{}; }}\n", i, i - i % 4));
      source += fmt::format("#include <{}/{}.h>\n", i / 20, i);
      if (i % 4 == 0) options += fmt::format("-DN{0}={0}\n", i);
    }
    write_file(directory / fmt::format("{}/k.cpp", count), source);
    write_file(directory / fmt::format("{}/options", count), options);
  }
  const auto call = [&](const char* on_miss) {
    return [&directory, on_miss](int count) {
      const ProcessResult result =
          run_process({{fs::path(STOKER_BINARY_DIR) / "bin/stoker-c++", "-c", "-MD", "-Iinclude",
                        "@options", "k.cpp"},
                       {"PATH=/usr/bin:/bin", fmt::format("STOKER_JIT_ON_MISS={}", on_miss),
                        "STOKER_JIT_CACHE_DIR=" + (directory / "store").string()},
                       directory / std::to_string(count),
                       std::chrono::seconds(600)},
                      [] { return false; });
      expect(result.succeeded, result.output);
    };
  };
  const bool is_linear =
      compare("Headers of a wrapper's miss", headers, call("compile"), RUSAGE_CHILDREN);
  return compare("Headers of a wrapper's hit", headers, call("error"), RUSAGE_CHILDREN) &&
         is_linear;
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
  is_linear &= stores_are_linear(trial ? 10 : 2000);
  is_linear &= wrappers_are_linear(trial ? 10 : 800);
  expect(is_linear || trial, "time or memory grew faster than the work");
}

}  // namespace
}  // namespace stoker::stress

int main(int argc, char** argv) { return stoker::bench::run(argc, argv, stoker::stress::stress); }
