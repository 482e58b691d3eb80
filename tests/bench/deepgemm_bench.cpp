// A cold prewarm of 16 and of 64 DeepGEMM kernels, against one nvcc each.

#include "tests/bench/support/bench.hpp"
#include "tests/bench/support/workload.hpp"

namespace stoker::bench {
namespace {

void measure(bool trial) {
  const std::size_t few = trial ? 2 : 16;
  const std::size_t many = trial ? 3 : 64;
  const Workload workload = deepgemm_kernels(many);

  Compiled baseline = compile_each_with_nvcc(workload.slice(0, few));
  compare_prewarm(workload.slice(0, few), baseline, 3.5);

  const Compiled rest = compile_each_with_nvcc(workload.slice(few, many));
  baseline.cost += rest.cost;
  baseline.cubins.insert(baseline.cubins.end(), rest.cubins.begin(), rest.cubins.end());
  const Cost cost = compare_prewarm(workload, baseline, 4);
  print_at_most("peak memory", static_cast<double>(cost.peak_bytes) / (1 << 30), 4, "GiB");
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) { return stoker::bench::run(argc, argv, stoker::bench::measure); }
