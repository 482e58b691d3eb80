// A new process that finds 400 DeepGEMM kernels in the store, against one nvcc each.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>

#include "base/text.hpp"
#include "tools/bench/support/bench.hpp"
#include "tools/bench/support/workload.hpp"

namespace stoker::bench {
namespace {

// Kept, so that the next run has nothing to compile.
constexpr const char* kStore = STOKER_BINARY_DIR "/bench/store";
constexpr std::string_view kChildFlag = "--find";

// The process that is timed. Each word is one kernel's values, as "m=1,n=2".
int find_kernels(const fs::path& report, std::span<char* const> words) {
  const Workload workload = deepgemm_template();
  Runtime runtime(workload.options(kStore));
  for (const char* word : words) {
    std::vector<NamedValue> values;
    for (const std::string_view pair : split(word, ',')) {
      const std::size_t equals = pair.find('=');
      values.push_back({pair.substr(0, equals), pair.substr(equals + 1)});
    }
    if (runtime.compile(workload.folder, values).was_compiled) return 1;
  }
  write_file(report, std::to_string(runtime.counters().files_hashed));
  return 0;
}

// How many of the headers that the workload's entries name lie below `root`.
std::size_t headers_below(const fs::path& root, const Workload& workload) {
  Runtime runtime(workload.options(kStore));
  std::set<std::string> headers;
  for (const TextValues& values : workload.kernels) {
    const std::string key = runtime.compile(workload.folder, borrow(values)).key;
    for (const StoredDetails& entry : runtime.store().show(key)) {
      for (const auto& [name, hash] : entry.headers) {
        if (!headers.contains(name) && fs::exists(root / name)) headers.insert(name);
      }
    }
  }
  return headers.size();
}

void measure(bool trial) {
  const std::size_t count = trial ? 3 : 400;
  const std::size_t sample = trial ? 1 : 8;
  const Workload workload = deepgemm_kernels(count);
  prewarm(workload, kStore);
  const double nvcc_seconds =
      compile_each_with_nvcc(workload.slice(0, sample)).cost.cpu_seconds / sample * count;

  const TempFolder folder;
  const fs::path report = folder / "hashed";
  Command command = {"/proc/self/exe", std::string(kChildFlag), report};
  for (const TextValues& values : workload.kernels) {
    std::vector<std::string> pairs;
    for (const auto& [name, value] : values) pairs.push_back(name + "=" + value);
    command.push_back(join(pairs, ","));
  }
  std::array<double, 5> rounds{};
  for (double& seconds : rounds) seconds = run_commands({command}).wall_seconds;
  std::ranges::sort(rounds);
  const double median = rounds[rounds.size() / 2];

  fmt::print("A new process finding {} DeepGEMM kernels\n", count);
  print_figure(fmt::format("one nvcc each, from a sample of {}", sample),
               fmt::format("{:.0f} s CPU", nvcc_seconds));
  print_figure("stoker, from its start to its exit",
               fmt::format("{:.1f} ms wall, {} files hashed", 1e3 * median, read_file(report)));
  print_at_least("time", nvcc_seconds / median, 10'000, "times less");

  // The store remembers the hashes of files that it has seen, so give it some that it has not.
  fs::copy(workload.include_dirs.front(), folder / "include", fs::copy_options::recursive);
  ::setenv("STOKER_DEEPGEMM_INCLUDE", (folder / "include").c_str(), 1);
  const double seconds = run_commands({command}).wall_seconds;
  const double hashed = std::stod(read_file(report));
  const std::size_t copied = headers_below(folder / "include", workload);
  print_figure(fmt::format("the same with its {} headers reinstalled", copied),
               fmt::format("{:.1f} ms wall, {} files hashed", 1e3 * seconds, hashed));
  print_at_most("each header hashed", hashed / static_cast<double>(copied), 1, "times");
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) {
  using namespace stoker::bench;
  if (argc > 2 && argv[1] == kChildFlag) return find_kernels(argv[2], {argv + 3, argv + argc});
  return run(argc, argv, measure);
}
