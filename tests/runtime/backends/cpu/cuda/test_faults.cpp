#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "tests/runtime/backends/cpu/cuda/fixture.hpp"

namespace stoker::test {
namespace {

// "faults.cu:7" for the line that ends with this comment.
std::string place_of(const std::string& comment) {
  const std::string text = Cpu::source("faults.cu").text;
  const std::size_t at = text.find("// " + comment + "\n");
  REQUIRE(at != std::string::npos);
  return "faults.cu:" + std::to_string(1 + std::count(text.data(), text.data() + at, '\n'));
}

template <typename E = DriverError, typename... Args>
std::string fault_of(std::string_view name, const LaunchConfig& config, const Args&... args) {
  const Kernel kernel = cpu().kernel("faults.cu", name);
  return error_of<E>([&] { kernel.launch(config, args...); });
}

TEST_CASE("threads at different barriers are a fault that names both") {
  const std::string fault = fault_of("two_barriers", {.grid = {9}, .block = {64}});
  CHECK_CONTAINS(fault, "kernel two_barriers failed");
  CHECK_CONTAINS(fault, "16 waiting in __syncthreads() at " + place_of("first barrier"));
  CHECK_CONTAINS(fault, "48 waiting in __syncthreads() at " + place_of("second barrier") +
                            ", first thread (16, 0, 0)");
}

TEST_CASE("a thread that has exited does not reach a barrier, unless the source says so") {
  std::vector<int> out(40);
  const std::string fault = fault_of("early_exit", {.block = {128}}, out.data());
  CHECK_CONTAINS(fault, place_of("barrier after exit"));
  CHECK_CONTAINS(fault, "88 exited");

  Source source = Cpu::source("faults.cu");
  source.defines = {{"STOKER_HOST_EXITED_THREADS_ARRIVE", "1"}};
  cpu().runtime.kernel(source, "early_exit").launch({.block = {128}}, out.data());
  CHECK(out.front() == 4032);
  CHECK(out.back() == 4008);
  const Kernel divergent = cpu().runtime.kernel(source, "two_barriers");
  CHECK_THROWS_AS(divergent.launch({.block = {64}}), DriverError);
}

TEST_CASE("an operation of a warp needs all the lanes of its mask, and no other") {
  const std::string missing = fault_of("missing_lane", {.block = {32}});
  CHECK_CONTAINS(missing, "31 waiting in __shfl_xor_sync() at " + place_of("lonely shuffle"));
  CHECK_CONTAINS(missing, "1 exited, first thread (5, 0, 0)");

  const std::string mixed = fault_of("mixed_operations", {.block = {32}});
  CHECK_CONTAINS(mixed, "__ballot_sync() at " + place_of("one operation"));
  CHECK_CONTAINS(mixed, "__syncwarp() at " + place_of("another operation"));

  const std::string outside = fault_of("outside_mask", {.block = {32}});
  CHECK_CONTAINS(outside, "0x0000ffff leaves out the calling lane 16");
  CHECK_CONTAINS(outside, place_of("narrow mask"));
  CHECK_CONTAINS(fault_of("odd_width", {.block = {32}}), "up to 32 at " + place_of("odd width"));
}

TEST_CASE("a shuffle from a lane that takes no part gives a NaN") {
  float out = 0;
  cpu().kernel("faults.cu", "absent_source").launch({}, &out);
  CHECK(std::isnan(out));
}

TEST_CASE("assert and trap end the launch, and the next one runs") {
  const LaunchConfig config{.grid = {100}, .block = {8}};
  CHECK_CONTAINS(fault_of("asserts", config, 77),
                 "assertion `blockIdx.x != block || threadIdx.x != 3` failed at " +
                     place_of("assertion") + ", in thread (3, 0, 0) of block (77, 0, 0)");
  CHECK_CONTAINS(fault_of("traps", config), "__trap() at " + place_of("trap"));
  CHECK_NOTHROW(cpu().kernel("faults.cu", "asserts").launch(config, 100));
}

TEST_CASE("what the processor would refuse is a fault") {
  const DeviceMemory memory = cpu().runtime.current_device().allocate(64);
  char* const bytes = static_cast<char*>(memory.get());
  CHECK_CONTAINS(fault_of("loads", {}, bytes + 4, bytes + 32),
                 "misaligned address at " + place_of("load"));
  CHECK_CONTAINS(fault_of("loads", {}, nullptr, bytes), "null pointer at " + place_of("load"));
  CHECK_CONTAINS(fault_of("divides", {}, bytes, 0), "division by zero at " + place_of("division"));
}

TEST_CASE("only a thread's own variables may be misaligned") {
  alignas(16) std::array<float, 4> out{};
  cpu().kernel("faults.cu", "loads_local_pair").launch({.block = {2}}, out.data(), 1);
  CHECK(out == std::array<float, 4>{1, 2, 11, 12});

  CHECK_CONTAINS(fault_of("loads_shared", {.shared_bytes = 64}, out.data(), 4),
                 "misaligned address at " + place_of("shared load"));
  // 64 KiB further is past the top of the stack, whatever is mapped there.
  const std::string misaligned = "misaligned address at " + place_of("local load");
  CHECK_CONTAINS(fault_of("loads_local_pair", {}, out.data(), 16385), misaligned);
#ifdef __x86_64__
  CHECK_CONTAINS(fault_of("loads_local_four", {}, out.data(), 1), misaligned);
#endif
}

TEST_CASE("a write past dynamic shared memory is a fault") {
  CHECK_CONTAINS(fault_of("fills_shared", {.block = {33}, .shared_bytes = 128}),
                 "wrote past its 128 bytes");
  CHECK_NOTHROW(
      cpu().kernel("faults.cu", "fills_shared").launch({.block = {32}, .shared_bytes = 128}));
}

TEST_CASE("a barrier of the grid needs every block, and a cooperative launch") {
  CHECK_CONTAINS(fault_of("grid_barrier", {.grid = {3}, .block = {4}}, 3),
                 "needs a cooperative launch");
  CHECK_CONTAINS(fault_of("grid_barrier", {.grid = {3}, .block = {4}, .cooperative = true}, 2),
                 "not all blocks reach the barrier of the grid at " + place_of("grid barrier"));
}

TEST_CASE("a launch that spins ends at LAUNCH_TIMEOUT") {
  Runtime impatient(cpu().options({{"LAUNCH_TIMEOUT", "1"}}));
  const Kernel kernel = impatient.kernel(Cpu::source("faults.cu"), "spins");
  int flag = 0;
  CHECK_CONTAINS(error_of<DriverError>([&] { kernel.launch({}, &flag); }), "LAUNCH_TIMEOUT");
}

TEST_CASE("a launch that a device would refuse is refused") {
  const auto refusal = [](const LaunchConfig& config) {
    return fault_of<InputError>("bounded", config);
  };
  CHECK_NOTHROW(
      cpu().kernel("faults.cu", "bounded").launch({.block = {64}, .shared_bytes = 192448}));
  CHECK_CONTAINS(refusal({.block = {13, 5}}),
                 "65 threads is more than the 64 that __launch_bounds__");
  CHECK_CONTAINS(refusal({.shared_bytes = 192449}), "40000 static bytes");
  CHECK_CONTAINS(refusal({.block = {0}}), "the block (0, 1, 1)");
  CHECK_CONTAINS(refusal({.grid = {1, 65536}}), "the grid (1, 65536, 1)");
  CHECK_CONTAINS(refusal({.grid = {1025}, .cooperative = true}), "at most 1024 blocks");
  CHECK_CONTAINS(fault_of<InputError>("traps", {.block = {64, 17}}), "1024");
}

}  // namespace
}  // namespace stoker::test
