// The first request for a new shape under OnMiss::fallback, against the same under compile.

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "tests/bench/support/bench.hpp"
#include "tests/bench/support/idle_runtime.hpp"

namespace stoker::bench {
namespace {

// One policy, with a store of its own that starts empty.
class Server {
 public:
  explicit Server(OnMiss policy) : policy_(policy) {
    rmsnorm(runtime_, 128);
    runtime_.seal(policy);  // Under `fallback`, this loads the fallback kernel.
  }

  // The seconds until the kernel is launched. Returns once the exact kernel is loaded, so that no
  // compiler runs beside the next request.
  double first_request(int cols) {
    const Counters before = runtime_.counters();
    const std::vector<float> memory(std::size_t{9} * cols);
    const Tensor weights(memory.data(), DType::f32, {cols});
    const Tensor rows(&memory[cols], DType::f32, {8, cols});
    const double seconds = seconds_of([&] { runtime_.call("rmsnorm", {rows, weights, rows}); });

    runtime_.request("rmsnorm", {{"dtype", DType::f32}, {"cols", cols}}).get();
    const Counters after = runtime_.counters();
    const bool fell_back = after.fallbacks > before.fallbacks;
    if (after.compiled != before.compiled + 1 || fell_back != (policy_ == OnMiss::fallback)) {
      throw std::runtime_error(fmt::format("cols={} was not served as its policy says", cols));
    }
    return seconds;
  }

 private:
  OnMiss policy_;
  TempDirectory store_;
  Runtime runtime_ = idle_runtime(store_.path());
};

std::string summary(const std::vector<double>& seconds) {
  return fmt::format("{:.3f} ms, at worst {:.3f} ms", 1e3 * median(seconds),
                     1e3 * std::ranges::max(seconds));
}

void measure(bool trial) {
  Server compiling(OnMiss::compile);
  Server falling_back(OnMiss::fallback);
  const int shapes = trial ? 3 : 15;
  std::vector<double> compile;
  std::vector<double> fallback;
  for (int shape = 1; shape <= shapes; ++shape) {
    compile.push_back(compiling.first_request(512 * shape));
    fallback.push_back(falling_back.first_request(512 * shape));
  }
  fmt::print("First request for a new shape of rmsnorm, the median of {}\n", shapes);
  print_figure("compile", summary(compile));
  print_figure("fallback", summary(fallback));
  print_at_least("time", median(compile) / median(fallback), 1000, "times shorter");
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) { return stoker::bench::run(argc, argv, stoker::bench::measure); }
