// `stoker check` of one specialization against `stoker compile` of it into a store that lacks it.

#include <fmt/core.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "tests/bench/support/bench.hpp"
#include "tests/bench/support/processes.hpp"

namespace stoker::bench {
namespace {

// `size` names the kernel's last value. Each round has a new store, or ptxas would be skipped.
void compare(const std::string& title, const Command& kernel, const std::string& size, int rounds) {
  std::vector<double> compiling;
  std::vector<double> checking;
  for (int round = 0; round < rounds; ++round) {
    const TempDirectory store;
    const auto seconds = [&](const char* command, const char* value) {
      return run_commands({joined({{kStoker, command},
                                   kernel,
                                   {size + "=" + value, "--cache-dir", store.path()}})})
          .cpu_seconds;
    };
    seconds("compile", "2048");  // So that the compiler's probe is not counted.
    compiling.push_back(seconds("compile", "7168"));
    checking.push_back(seconds("check", "7168"));
  }
  fmt::print("{}\n", title);
  print_figure("compiling", fmt::format("{:.2f} s of CPU", median(compiling)));
  print_figure("checking", fmt::format("{:.2f} s of CPU", median(checking)));
  print_at_most("time", median(checking) / median(compiling), 1, "times as long");
}

void benchmark(bool trial) {
  const int rounds = trial ? 1 : 5;
  const std::string examples = STOKER_SOURCE_DIR "/examples/";
  compare("rmsnorm for sm_90a, against nvcc", {"rmsnorm", "dtype=bf16", "--target=sm_90a"}, "cols",
          rounds);
  // There is no bisheng to compare with, so the peer is the system's compiler on the same source.
  compare("rmsnorm for dav-2201, against its compile for the CPU",
          {"rmsnorm", "dtype=bf16", "--target=host-dav-2201"}, "cols", rounds);
  compare("examples/ascend_mix for dav-3510, against its compile for the CPU",
          {examples + "ascend_mix", "dtype=bf16", "n=2112", "--target=host-dav-3510"}, "k", rounds);
  const char* headers = std::getenv("STOKER_DEEPGEMM_INCLUDE");
  if (headers == nullptr)
    return fmt::print("DeepGEMM is left out: STOKER_DEEPGEMM_INCLUDE is not set\n");
  compare("DeepGEMM's sm90_fp8_gemm_1d2d for sm_90a, against nvcc",
          {examples + "deepgemm/fp8_gemm", "m=128", "n=2112", "device.sm_count=132",
           "--target=sm_90a", "-I", headers},
          "k", rounds);
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) { return stoker::bench::run(argc, argv, stoker::bench::benchmark); }
