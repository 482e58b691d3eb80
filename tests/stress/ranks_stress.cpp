// Many processes ask one cold store for the same kernels, each in an order of its own.

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include <stoker/runtime.hpp>

#include "base/files.hpp"
#include "tests/bench/support/bench.hpp"
#include "tests/stress/processes.hpp"

namespace stoker::stress {
namespace {

// Leaves probing and preprocessing to the real compiler. In place of compiling, it notes the entry,
// and writes a ready-made binary with the entry appended.
constexpr std::string_view kCompilerDouble = R"(#!/bin/sh
here=${0%/*}
case " $* " in
  *" -o kernel.so "*)
    entry=$(grep -o 'fill<[0-9]*>' main.cpp)
    echo "$entry" >> "$here/compiles"
    { cat "$here/ready-made.so"; printf %s "$entry"; } > kernel.so ;;
  *) exec c++ "$@" ;;
esac
)";

Source source_of(int number) {
  return {.text = "template <int N> __global__ void fill(int* out) { *out = N; }",
          .entry = fmt::format("fill<{}>", number)};
}

struct Tally {
  std::atomic<int> ready;
  std::atomic<int> compiled;
  std::atomic<int> warnings;
};

void run_rank(const TempDirectory& directory, int rank, int ranks, int keys, Tally& tally) {
  std::vector<int> order(keys);
  std::iota(order.begin(), order.end(), 0);
  // Half of the ranks keep in step, so that they contend for every key.
  if (rank % 2 != 0) std::ranges::shuffle(order, std::mt19937(rank));

  const auto log = [&](LogLevel level, std::string_view message) {
    if (level != LogLevel::warning) return;
    ++tally.warnings;
    fmt::print(stderr, "rank {}: {}\n", rank, message);
  };
  for (++tally.ready; tally.ready < ranks;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  Runtime runtime(
      {.settings = {{"CACHE_DIR", directory / "store"}, {"HOST_COMPILER", directory / "c++"}},
       .log = log});
  for (const int number : order) {
    const Source source = source_of(number);
    const Binary binary = runtime.compile(source, "host");
    if (!binary.bytes.ends_with(source.entry)) {
      throw std::runtime_error(fmt::format("{} got another kernel's binary", source.entry));
    }
    tally.compiled += binary.was_compiled;
  }
}

void stress(bool trial) {
  const int ranks = trial ? 8 : 64;
  const int keys = trial ? 10 : 200;
  const TempDirectory directory;
  write_file(directory / "ready-made.so",
             Runtime({.settings = {{"CACHE_DIR", directory / "other"}}})
                 .compile(source_of(0), "host")
                 .bytes);
  write_file(directory / "compiles", "");
  write_file(directory / "c++", kCompilerDouble);
  fs::permissions(directory / "c++", fs::perms::owner_all);

  auto& tally = shared_with_children<Tally>();
  int failed = 0;
  const double seconds = bench::seconds_of([&] {
    std::vector<pid_t> children(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      children[rank] = start_child([&] { run_rank(directory, rank, ranks, keys, tally); });
    }
    for (const pid_t child : children) failed += wait_for(child) != 0;
  });

  const auto compiles = std::ranges::count(read_file(directory / "compiles"), '\n');
  bench::print_figure("processes, shared keys", fmt::format("{}, {}", ranks, keys));
  bench::print_figure("compiles that the compiler counted", std::to_string(compiles));
  bench::print_figure("compiles that the processes reported", std::to_string(tally.compiled));
  bench::print_figure("errors, warnings", fmt::format("{}, {}", failed, tally.warnings.load()));
  bench::print_figure("time", fmt::format("{:.1f} s", seconds));
  if (compiles != keys || tally.compiled != keys || failed > 0 || tally.warnings > 0) {
    throw std::runtime_error(fmt::format("expected exactly {} compiles and no trouble", keys));
  }
}

}  // namespace
}  // namespace stoker::stress

int main(int argc, char** argv) { return stoker::bench::run(argc, argv, stoker::stress::stress); }
