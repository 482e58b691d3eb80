// A cold prewarm of 16 CUB block sorts, against one nvcc each.

#include "tests/bench/support/bench.hpp"
#include "tests/bench/support/workload.hpp"

int main(int argc, char** argv) {
  using namespace stoker::bench;
  return run(argc, argv, [](bool trial) {
    const Workload workload = block_sorts(trial ? 2 : 16);
    compare_prewarm(workload, compile_each_with_nvcc(workload), 6);
  });
}
