#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <barrier>
#include <cfenv>
#include <cstdio>
#include <numeric>
#include <thread>
#include <vector>

#include "tests/runtime/backends/cpu/cuda/fixture.hpp"
#include "tests/support/forked.hpp"

namespace stoker::test {
namespace {

// Whether tree_sum adds up `blocks` runs of consecutive numbers.
bool sums_right(const Kernel& tree_sum, std::uint32_t blocks, std::uint32_t threads) {
  std::vector<int> in(std::size_t{blocks} * threads);
  std::iota(in.begin(), in.end(), 0);
  std::vector<int> sums(blocks, -1);
  tree_sum.launch({.grid = {blocks}, .block = {threads}}, in.data(), sums.data());
  for (std::uint32_t block = 0; block < blocks; ++block) {
    const int* run = &in[std::size_t{block} * threads];
    if (sums[block] != std::accumulate(run, run + threads, 0)) return false;
  }
  return true;
}

TEST_CASE("each thread of a three-dimensional launch runs once") {
  const Kernel kernel = cpu().kernel("blocks.cu", "count_visits");
  for (const auto& [grid, block] : {std::pair<Dim3, Dim3>{{5, 3, 7}, {3, 7, 5}},
                                    {{1, 1, 1}, {1, 1, 1}},
                                    {{1, 2, 1}, {4, 4, 64}},
                                    {{1009, 1, 1}, {7, 3, 5}}}) {
    std::vector<int> visits(grid.volume() * block.volume());
    kernel.launch({.grid = grid, .block = block}, visits.data());
    CHECK(std::ranges::count(visits, 1) == std::ssize(visits));
  }
}

TEST_CASE("a barrier orders a block's shared memory") {
  const Kernel kernel = cpu().kernel("blocks.cu", "tree_sum");
  for (const std::uint32_t threads : {1, 16, 64, 1024}) CHECK(sums_right(kernel, 37, threads));
}

TEST_CASE("dynamic shared memory is one place under every name and type") {
  const Kernel kernel = cpu().kernel("blocks.cu", "dynamic_aliases");
  CHECK_NOTHROW(kernel.launch({.grid = {50}, .block = {100}, .shared_bytes = 400}));
  CHECK_NOTHROW(kernel.launch({.grid = {2}, .block = {100}, .shared_bytes = 200000}));
}

TEST_CASE("barriers count votes") {
  for (const std::uint32_t threads : {1, 33, 1024}) {
    CHECK_NOTHROW(
        cpu().kernel("blocks.cu", "barrier_votes").launch({.grid = {3}, .block = {threads}}));
  }
}

TEST_CASE("warps shuffle, vote and reduce") {
  for (const std::string_view name : {"shuffles", "votes", "divergence", "sums", "tiles"}) {
    CAPTURE(name);
    CHECK_NOTHROW(cpu().kernel("warps.cu", name).launch({.grid = {2}, .block = {16, 4}}));
  }
  CHECK_NOTHROW(cpu().kernel("warps.cu", "partial_warp").launch({.block = {40}}));
}

TEST_CASE("intrinsics give a device's results") {
  for (const char* name : {"bits", "reals", "narrow"}) {
    CHECK_NOTHROW(cpu().kernel("intrinsics.cu", name).launch({}, 1));
  }
}

TEST_CASE("atomics lose nothing across blocks") {
  struct {
    int count, lowest, highest;
    unsigned wrapped, bits, toggled;
    float real;
    double precise;
    unsigned long long wide;
  } totals{};
  constexpr int kThreads = 512 * 128;
  cpu().kernel("blocks.cu", "accumulate").launch({.grid = {512}, .block = {128}}, &totals);
  CHECK(totals.count == 2 * kThreads);
  CHECK(totals.lowest == 1 - kThreads);
  CHECK(totals.highest == kThreads - 1);
  CHECK(totals.wrapped == kThreads % 1000);
  CHECK(totals.bits == 0xfffff);
  CHECK(totals.toggled == kThreads);
  CHECK(totals.real == kThreads / 2.0F);
  CHECK(totals.precise == kThreads / 4.0);
  CHECK(totals.wide == std::uint64_t{kThreads} << 32);
}

TEST_CASE("a thread that spins lets the others run") {
  int turn = 0;
  cpu().kernel("blocks.cu", "relay").launch({.grid = {70}, .block = {96}}, &turn);
  CHECK(turn == 70);
  CHECK_NOTHROW(cpu().kernel("blocks.cu", "countdown").launch({.block = {128}}));
}

TEST_CASE("the blocks of a cooperative launch wait for each other") {
  std::vector<int> values(std::size_t{9} * 40);
  std::iota(values.begin(), values.end(), 0);
  std::vector<int> expected = values;
  std::ranges::rotate(expected, expected.begin() + 5);
  cpu()
      .kernel("blocks.cu", "rotate_grid")
      .launch({.grid = {3, 3}, .block = {40}, .cooperative = true}, values.data(), 5);
  CHECK(values == expected);
}

TEST_CASE("the kernels of a source share its variables") {
  const Kernel add = cpu().kernel("blocks.cu", "add_weights");
  add.launch({.block = {3}});
  add.launch({.grid = {4}, .block = {2}});
  int tally = 0;
  cpu().kernel("blocks.cu", "read_tally").launch({}, &tally);
  CHECK(tally == 30);
}

TEST_CASE("a thread may have as much local memory as on a device") {
  std::vector<int> out(3);
  cpu().kernel("blocks.cu", "large_frame").launch({.block = {3}}, out.data(), 512);
  CHECK(out == std::vector{0, 2, 4});
}

TEST_CASE("the caller's rounding mode stays the caller's") {
  const Kernel kernel = cpu().kernel("blocks.cu", "divide");
  float third = 0;
  std::fesetround(FE_DOWNWARD);
  kernel.launch({}, &third, 1.0F, 3.0F);
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(third == 0x1.555556p-2F);
  CHECK(mode == FE_DOWNWARD);
}

TEST_CASE("printf reaches standard output") {
  const Kernel kernel = cpu().kernel("blocks.cu", "greet");
  const fs::path file = cpu().directory / "stdout";
  std::fflush(stdout);
  const Descriptor original(::dup(STDOUT_FILENO));
  ::dup2(Descriptor(::creat(file.c_str(), 0600)).get(), STDOUT_FILENO);
  kernel.launch({}, 42);
  std::fflush(stdout);
  ::dup2(original.get(), STDOUT_FILENO);
  CHECK(read_file(file) == "block 0 says 42\n");
}

TEST_CASE("several threads launch at once") {
  constexpr int kCallers = 4;
  const Kernel kernel = cpu().kernel("blocks.cu", "tree_sum");
  std::barrier together(kCallers);
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> callers;
    callers.reserve(kCallers);
    for (int i = 0; i < kCallers; ++i) {
      callers.emplace_back([&, i] {
        for (int round = 0; round < 10; ++round) {
          together.arrive_and_wait();
          right += sums_right(kernel, 20 + round, 32 << i) ? 1 : 0;
        }
      });
    }
  }
  CHECK(right == kCallers * 10);
}

TEST_CASE("a child of fork launches without its parent's workers") {
  const Kernel kernel = cpu().kernel("blocks.cu", "tree_sum");
  REQUIRE(sums_right(kernel, 64, 64));
  CHECK(Forked([&] { CHECK(sums_right(kernel, 64, 64)); }).passed());
  CHECK(sums_right(kernel, 64, 64));
}

}  // namespace
}  // namespace stoker::test
