// A new process that finds 400 DeepGEMM kernels in the store, against one nvcc each.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/text.hpp"
#include "tests/bench/support/bench.hpp"
#include "tests/bench/support/workload.hpp"

namespace stoker::bench {
namespace {

constexpr std::string_view kChildFlag = "--find";

// The process that is timed. Each word is one kernel's values, as "m=1,n=2".
int find_kernels(const fs::path& report, const char* headers, std::span<char* const> words) {
  Workload workload = deepgemm_template();
  workload.include_dirs = {headers};
  Runtime runtime(workload.options(kKeptStore));
  for (const char* word : words) {
    std::vector<NamedValue> values;
    for (const std::string_view pair : split(word, ',')) {
      const std::size_t equals = pair.find('=');
      values.push_back({pair.substr(0, equals), pair.substr(equals + 1)});
    }
    if (runtime.compile(workload.directory, values).was_compiled) return 1;
  }
  write_file(report, std::to_string(runtime.counters().files_hashed));
  return 0;
}

struct Search {
  double seconds;
  std::size_t files_hashed;
};

Search search_in_new_process(const Workload& workload) {
  const TempDirectory directory;
  Command command = {"/proc/self/exe", std::string(kChildFlag), directory / "hashed",
                     workload.include_dirs.front()};
  for (const TextValues& values : workload.kernels) {
    std::vector<std::string> pairs;
    for (const auto& [name, value] : values) pairs.push_back(name + "=" + value);
    command.push_back(join(pairs, ","));
  }
  const double seconds = time_command(command).wall_seconds;
  return {seconds, std::stoul(read_file(directory / "hashed"))};
}

// The store remembers the hashes of files that it has seen, so this gives it new ones.
Search search_after_reinstall(Workload workload) {
  const TempDirectory copy;
  fs::copy(workload.include_dirs.front(), copy.path(), fs::copy_options::recursive);
  workload.include_dirs = {copy.path()};
  return search_in_new_process(workload);
}

std::size_t headers_of_first_kernel(const Workload& workload) {
  Runtime runtime(workload.options(kKeptStore));
  const std::string key = runtime.compile(workload.directory, borrow(workload.kernels.front())).key;
  const TextValues headers = runtime.store().show(key).front().headers;
  return std::set(headers.begin(), headers.end()).size();
}

std::string text(const Search& search) {
  return fmt::format("{:.1f} ms wall, {} files hashed", 1e3 * search.seconds, search.files_hashed);
}

void measure(bool trial) {
  const std::size_t count = trial ? 3 : 400;
  const std::size_t sample = trial ? 1 : 8;
  const Workload workload = deepgemm_kernels(count);
  prewarm(workload, kKeptStore);
  const double nvcc_seconds =
      compile_each_with_nvcc(workload.slice(0, sample)).cost.cpu_seconds / sample * count;

  std::array<Search, 5> rounds{};
  for (Search& round : rounds) round = search_in_new_process(workload);
  std::ranges::sort(rounds, {}, &Search::seconds);
  const Search& median = rounds[rounds.size() / 2];

  fmt::print("A new process finding {} DeepGEMM kernels\n", count);
  print_figure(fmt::format("one nvcc each, from a sample of {}", sample),
               fmt::format("{:.0f} s CPU", nvcc_seconds));
  print_figure("stoker, from its start to its exit", text(median));
  print_at_least("time", nvcc_seconds / median.seconds, 10'000, "times less");

  const Search one = search_after_reinstall(workload.slice(0, 1));
  const Search all = search_after_reinstall(workload);
  fmt::print("The same after the headers were reinstalled\n");
  print_figure(fmt::format("one kernel, with {} headers", headers_of_first_kernel(workload)),
               text(one));
  print_figure(fmt::format("all {}", count), text(all));
  print_at_most("files hashed", static_cast<double>(all.files_hashed) / one.files_hashed, 1,
                "times those of one kernel");
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) {
  using namespace stoker::bench;
  if (argc > 3 && argv[1] == kChildFlag)
    return find_kernels(argv[2], argv[3], {argv + 4, argv + argc});
  return run(argc, argv, measure);
}
