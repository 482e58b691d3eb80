// An unmodified engine: 8 cold ranks that each ask for the same 16 DeepGEMM kernels, through nvcc
// and through stoker-nvcc; then those kernels again after a header has changed.

#include <fmt/core.h>

#include <cstdlib>
#include <stdexcept>

#include "base/text.hpp"
#include "tests/bench/support/bench.hpp"
#include "tests/bench/support/workload.hpp"

namespace stoker::bench {
namespace {

constexpr const char* kWrapper = STOKER_BINARY_DIR "/bin/stoker-nvcc";
constexpr const char* kHeader = "deep_gemm/impls/sm90_fp8_gemm_1d2d.cuh";

// As DeepJIT passes them.
constexpr const char* kFlags =
    "--gpu-architecture=sm_90a -O3 --compiler-options=-O3 "
    "--ptxas-options=--register-usage-level=10 -std=c++20 --compiler-options=-fPIC "
    "--compiler-options=-fconcepts --expt-relaxed-constexpr --expt-extended-lambda "
    "--diag-suppress=39,161,174,177,186,940 "
    "--compiler-options=-Wno-deprecated-declarations,-Wno-abi";

class Engine {
 public:
  explicit Engine(const Workload& workload) {
    Runtime runtime(workload.options(directory_ / "unused"));
    for (const TextValues& values : workload.kernels)
      entries_.push_back(runtime.render(workload.directory, borrow(values)).entry);
    for (const fs::path& item : fs::directory_iterator(workload.include_dirs.front())) {
      fs::create_directories(headers());
      if (item.filename() == "deep_gemm") {
        fs::copy(item, headers() / "deep_gemm", fs::copy_options::recursive);
      } else {
        fs::create_symlink(item, headers() / item.filename());
      }
    }
    ::setenv("STOKER_JIT_CACHE_DIR", (directory_ / "store").c_str(), 1);
  }

  // Starts the ranks together. Each compiles every kernel in turn, in new directories of its own.
  // Returns the last rank's cubins.
  Compiled start(int ranks, const std::string& compiler) {
    std::vector<Command> commands;
    std::vector<fs::path> cubins;
    for (int rank = 0; rank < ranks; ++rank) {
      std::vector<std::string> calls;
      cubins.clear();
      for (const std::string& entry : entries_) {
        const std::string name = fmt::format("call{}/kernel", ++calls_);
        write_file(directory_ / (name + ".cu"),
                   fmt::format("#include <{}>\n\nusing namespace deep_gemm;\n\n"
                               "static void __instantiate_kernel() {{\n"
                               "    auto ptr = reinterpret_cast<void*>(&{});\n}};\n",
                               kHeader, entry));
        calls.push_back(fmt::format(
            R"("$0" "$1/{0}.cu" --cubin --output-file "$1/{0}.cubin" {1} --include-path "$2")",
            name, kFlags));
        cubins.push_back(directory_ / (name + ".cubin"));
      }
      commands.push_back({"sh", "-c", join(calls, " && "), compiler, directory_.path(), headers()});
    }
    Compiled compiled{run_commands(commands, ranks)};
    for (const fs::path& cubin : cubins) compiled.cubins.push_back(read_file(cubin));
    return compiled;
  }

  // The change alters every kernel's code, so that ptxas has to run again too.
  void change_header() const {
    const std::string text = read_file(headers() / kHeader);
    const std::string call = "cudaGridDependencySynchronize();";
    if (!contains(text, call)) throw std::runtime_error("found no place to change the header");
    write_file(headers() / kHeader, replace_all(text, call, call + " __nanosleep(1);"));
  }

 private:
  fs::path headers() const { return directory_ / "include"; }

  TempDirectory directory_;
  std::vector<std::string> entries_;
  int calls_ = 0;
};

void compare(const Compiled& baseline, const Compiled& ours, double target_ratio) {
  print_at_least("CPU time", baseline.cost.cpu_seconds / ours.cost.cpu_seconds, target_ratio,
                 "times less");
  require_same_machine_code(baseline, ours);
}

void measure(bool trial) {
  const int ranks = trial ? 2 : 8;
  const std::size_t count = trial ? 2 : 16;
  Engine engine(deepgemm_kernels(count));

  fmt::print("{} cold ranks, each with the same {} DeepGEMM kernels, on {} cores\n", ranks, count,
             cores());
  const Compiled each = engine.start(ranks, "nvcc");
  const Compiled shared = engine.start(ranks, kWrapper);
  print_figure("each runs nvcc", each.cost.text());
  print_figure("each runs stoker-nvcc", shared.cost.text());
  compare(each, shared, 6);

  fmt::print("Those kernels after a change to their header\n");
  engine.change_header();
  const Compiled singly = engine.start(1, "nvcc");
  const Cost history = run_commands({{kStoker, "prewarm", "--history"}});
  ::setenv("STOKER_JIT_ON_MISS", "error", 1);
  const Compiled hits = engine.start(1, kWrapper);
  print_figure("one nvcc each", singly.cost.text());
  print_figure("stoker prewarm --history", history.text());
  compare(singly, {history, hits.cubins}, 3.5);
  print_figure(
      "then a hit through stoker-nvcc",
      fmt::format("{:.1f} ms CPU", 1e3 * hits.cost.cpu_seconds / static_cast<double>(count)));
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) { return stoker::bench::run(argc, argv, stoker::bench::measure); }
