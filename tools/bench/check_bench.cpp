// `stoker check` of one specialization against `stoker compile` of it into an empty store.

#include <fmt/core.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "tools/bench/support/bench.hpp"
#include "tools/bench/support/processes.hpp"

namespace stoker::bench {
namespace {

// The store has the compiler's probe already, so that compiling pays only for the kernel.
void compare(const std::string& title, const Command& kernel, int rounds) {
  const TempFolder store;
  const auto seconds = [&](Command command, const Command& more) {
    command.insert(command.begin(), kStoker);
    command.insert(command.end(), more.begin(), more.end());
    command.insert(command.end(), {"--cache-dir", store.path()});
    return run_commands({command}).cpu_seconds;
  };
  std::vector<double> compiling;
  std::vector<double> checking;
  for (int round = 0; round <= rounds; ++round) {
    // A macro that nothing reads makes a new key. The first round only warms the store.
    const std::string define = fmt::format("-DROUND={}", round);
    const double compile = seconds({"compile", define}, kernel);
    if (round == 0) continue;
    compiling.push_back(compile);
    checking.push_back(seconds({"check", define}, kernel));
  }
  fmt::print("{}\n", title);
  print_figure("compiling", fmt::format("{:.2f} s of CPU", median(compiling)));
  print_figure("checking", fmt::format("{:.2f} s of CPU", median(checking)));
  print_at_most("time", median(checking) / median(compiling), 1, "times as long");
}

void benchmark(bool trial) {
  const int rounds = trial ? 1 : 5;
  const std::string examples = STOKER_SOURCE_DIR "/examples/";
  compare("rmsnorm for sm_90a, against nvcc",
          {"rmsnorm", "dtype=bf16", "cols=7168", "--target=sm_90a"}, rounds);
  // There is no bisheng to compare with, so the peer is the system's compiler on the same source.
  compare("rmsnorm for dav-2201, against its compile for the CPU",
          {"rmsnorm", "dtype=bf16", "cols=7168", "--target=host-dav-2201"}, rounds);
  compare("examples/ascend_mix for dav-3510, against its compile for the CPU",
          {examples + "ascend_mix", "dtype=bf16", "n=2112", "k=7168", "--target=host-dav-3510"},
          rounds);
  const char* headers = std::getenv("STOKER_DEEPGEMM_INCLUDE");
  if (headers == nullptr)
    return fmt::print("DeepGEMM is left out: STOKER_DEEPGEMM_INCLUDE is not set\n");
  compare("DeepGEMM's sm90_fp8_gemm_1d2d for sm_90a, against nvcc",
          {examples + "deepgemm/fp8_gemm", "m=128", "n=2112", "k=7168", "device.sm_count=132",
           "--target=sm_90a", "-I", headers},
          rounds);
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) { return stoker::bench::run(argc, argv, stoker::bench::benchmark); }
