#include <array>
#include <string>
#include <vector>

#include "tests/runtime/backends/cpu/cuda/fixture.hpp"

namespace stoker::test {
namespace {

TEST_CASE("the blocks of a cluster reach one another's shared memory") {
  std::vector<std::array<int, 3>> out(24);
  cpu()
      .kernel("clusters.cu", "neighbours")
      .launch({.grid = {6, 4}, .block = {40}, .shared_bytes = 160, .cluster = {2, 2}}, out.data());
  for (const int first : {0, 2, 4, 12, 14, 16}) {
    const std::array blocks = {first, first + 1, first + 6, first + 7};
    for (int rank = 0; rank < 4; ++rank) {
      CHECK(out[blocks[rank]] == std::array{rank, blocks[(rank + 3) % 4], blocks[(rank + 1) % 4]});
    }
  }
}

TEST_CASE("a block waits at an mbarrier for another of its cluster") {
  std::vector<int> log(7);
  cpu().kernel("clusters.cu", "take_turns").launch({.grid = {2}}, log.data());
  CHECK(log == std::vector{6, 1, 0, 1, 0, 1, 0});
}

TEST_CASE("a named barrier holds only its own threads") {
  std::vector<int> out(64);
  cpu()
      .kernel("clusters.cu", "two_of_three_warps")
      .launch({.block = {96}, .shared_bytes = 256}, out.data());
  for (int i = 0; i < 64; ++i) CHECK(out[i] == 63 - i);
}

TEST_CASE("a misuse of a cluster or an mbarrier is a fault that names its line") {
  const Kernel kernel = cpu().kernel("clusters.cu", "mistake");
  const std::array faults = {
      "used before init()",         "may not have started",       "waiting in sync_cluster()",
      "the other block has exited", "no block of that rank",      "not in shared memory",
      "waiting in Mbarrier::wait",  "more arrivals in one phase", "waiting in Mbarrier::wait"};
  int global = 0;
  for (int which = 0; which < std::ssize(faults); ++which) {
    const std::string fault = error_of<DriverError>(
        [&] { kernel.launch({.grid = {4}, .shared_bytes = 8, .cluster = {2}}, which, &global); });
    CHECK_CONTAINS(fault, faults[which]);
    CHECK_CONTAINS(fault, "clusters.cu:");
  }
}

TEST_CASE("a cluster that a device would refuse is refused") {
  const auto refusal = [](const char* name, const LaunchConfig& config) {
    int out = 0;
    return error_of<InputError>([&] { cpu().kernel("clusters.cu", name).launch(config, &out); });
  };
  CHECK_CONTAINS(refusal("neighbours", {.grid = {3}, .cluster = {2}}), "does not divide the grid");
  CHECK_CONTAINS(refusal("neighbours", {.grid = {9}, .cluster = {9}}), "1 to 8 blocks");
  CHECK_CONTAINS(refusal("take_turns", {.grid = {4}, .cluster = {4}}), "__cluster_dims__");
  CHECK_CONTAINS(refusal("take_turns", {.grid = {2}, .cooperative = true}), "cooperative");
}

}  // namespace
}  // namespace stoker::test
