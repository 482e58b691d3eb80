// Stoker beside nvcc, ccache, sccache and DeepJIT, with one chart. --only=CASE,... picks cases.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <functional>
#include <map>
#include <stdexcept>

#include "base/text.hpp"
#include "tests/bench/peers/chart.hpp"
#include "tests/bench/peers/contenders.hpp"
#include "tests/bench/support/bench.hpp"
#include "tests/bench/support/warm_call.hpp"
#include "tests/doubles/library.hpp"

namespace stoker::bench {
namespace {

using Contenders = std::vector<std::unique_ptr<Contender>>;

constexpr int kRanks = 8;

double lead(const Panel& panel) { return panel.best_peer().value / panel.bars.front().value; }

void print_lead(const Panel& panel, double target) {
  print_at_least("against " + panel.best_peer().name, lead(panel), target, "times less");
}

void require_same_code(const Contender& one, const Contender& other) {
  if (!std::ranges::equal(one.cubins(), other.cubins(), has_same_machine_code)) {
    throw std::runtime_error(fmt::format("{} and {} made different code", one.name, other.name));
  }
}

Contenders all_contenders(const Suite& suite) {
  Contenders all;
  all.push_back(std::make_unique<Stoker>(suite));
  all.push_back(make_nvcc(suite));
  all.push_back(make_ccache(suite));
  all.push_back(make_sccache(suite));
  all.push_back(std::make_unique<DeepJit>(suite));
  return all;
}

class Cases {
 public:
  explicit Cases(bool trial)
      : trial_(trial),
        chart(trial ? STOKER_BINARY_DIR "/bench/trial" : STOKER_BINARY_DIR "/bench") {}

  void overhead() const {
    const Suite suite("DeepGEMM", {deepgemm_kernels(trial_ ? 3 : 64)});
    // The difference is small beside a shared machine's noise, so the two take turns.
    std::vector<Cost> bare_costs, costs;
    for (int round = 0; round < (trial_ ? 1 : 3); ++round) {
      const auto bare = make_bare_batch(suite);
      Stoker stoker(suite);
      bare_costs.push_back(bare->build());
      costs.push_back(stoker.build());
      require_same_code(stoker, *bare);
    }
    const Cost least = std::ranges::min(bare_costs, {}, &Cost::cpu_seconds);
    const Cost cost = std::ranges::min(costs, {}, &Cost::cpu_seconds);
    fmt::print("Cold prewarm of {}, against the least that batching costs\n", kernels_of(suite));
    print_figure("one bare batch", least.text());
    print_figure("Stoker", cost.text());
    print_at_most("CPU time", 100 * (cost.cpu_seconds / least.cpu_seconds - 1), 10, "% more");
    print_at_least("cores", 100 * cost.cpu_seconds / cost.wall_seconds / cores(), 90, "% busy");
  }

  void deepgemm() const {
    Workload workload = deepgemm_kernels(trial_ ? 3 : 64);
    const TempDirectory headers;
    fs::copy(workload.include_dirs.front(), headers.path(), fs::copy_options::recursive);
    workload.include_dirs = {headers.path()};
    const Suite suite("DeepGEMM", {workload});
    Contenders all = all_contenders(suite);
    print_lead(build("1", "Cold prewarm", suite, all), 4);

    all.erase(all.begin() + 1);  // Plain nvcc keeps nothing, so its second run is as its first.
    Panel disk{"Disk space for " + kernels_of(suite), "MiB"};
    for (const auto& contender : all) {
      disk.bars.push_back(
          {contender->name, static_cast<double>(contender->disk_bytes()) / (1 << 20)});
    }
    chart.add("8", disk);
    print_at_least("against DeepJIT", disk.bars[3].value / disk.bars[0].value, 5, "times less");
    print_at_least("against ccache", disk.bars[1].value / disk.bars[0].value, 1, "times less");

    const fs::path shared = headers / "deep_gemm/common/utils.cuh";
    write_file(shared, read_file(shared) + "\ninline __device__ int unused(int x) { return x; }\n");
    print_lead(build("4", "Rebuild after an unused function is added", suite, all), 8);
  }

  void cub() const {
    const Suite suite("CUB", {block_sorts(trial_ ? 2 : 16)});
    build("2", "Cold prewarm", suite, all_contenders(suite));
  }

  void builtins() const {
    const Suite suite("built-in", builtin_kernels(trial_));
    build("3", "Cold prewarm", suite, all_contenders(suite));
  }

  void ranks() const {
    const Suite suite("DeepGEMM", {deepgemm_kernels(trial_ ? 2 : 64)});
    const auto start = [](const Embedded& engine) -> Panel::Bar {
      return {engine.name, run_commands({kRanks, engine.rank()}, kRanks).cpu_seconds};
    };
    const Panel panel{fmt::format("{} cold ranks, each loading {}", kRanks, kernels_of(suite)),
                      "s CPU",
                      {start(Stoker(suite)), start(DeepJit(suite))}};
    chart.add("5", panel);
    print_lead(panel, 25);
  }

  void start() const {
    const Workload workload = deepgemm_kernels(trial_ ? 3 : 400);
    const Suite suite("DeepGEMM", {workload});
    Stoker stoker(suite, kKeptStore);
    stoker.build();
    const DeepJit deepjit(suite);
    deepjit.seed(stoker.cubins());
    std::vector<double> ours, theirs;
    for (int round = 0; round < 21; ++round) {
      ours.push_back(1e3 * time_command(stoker.rank()).wall_seconds);
      theirs.push_back(1e3 * time_command(deepjit.rank()).wall_seconds);
    }
    Panel panel{"Warm start: finding and loading " + kernels_of(suite),
                "ms",
                {{stoker.name, median(ours)}, {deepjit.name, median(theirs)}}};

    // These start a process for each kernel, so a sample tells their time.
    const Suite sample("DeepGEMM", {workload.slice(0, trial_ ? 2 : 8)});
    for (const auto& wrapper : std::array{make_ccache(sample), make_sccache(sample)}) {
      wrapper->build();
      panel.bars.push_back(
          {wrapper->name + ", scaled",
           1e3 * wrapper->build().wall_seconds * suite.items.size() / sample.items.size()});
    }
    chart.add("6", panel);
    print_lead(panel, 3);
  }

  void call() const {
    Workload workload = deepgemm_kernels(trial_ ? 3 : 16);
    const Suite suite("DeepGEMM", {workload});
    Stoker stoker(suite, kKeptStore);
    stoker.build();
    const DeepJit deepjit(suite);
    deepjit.seed(stoker.cubins());
    std::vector<double> ours, theirs;
    for (int round = 0; round < (trial_ ? 1 : 15); ++round) {
      ours.push_back(time_stoker_calls(workload));
      theirs.push_back(deepjit.nanoseconds_each_call());
    }
    const Panel panel{"Warm call: lookup and launch",
                      "ns",
                      {{stoker.name, median(ours)}, {deepjit.name, median(theirs)}}};
    chart.add("7", panel);
    print_lead(panel, 30);
  }

 private:
  static std::string kernels_of(const Suite& suite) {
    return fmt::format("{} {} kernels", suite.items.size(), suite.name);
  }

  Panel build(const std::string& place, const std::string& title, const Suite& suite,
              const Contenders& all) const {
    Panel panel{fmt::format("{}, {}", title, kernels_of(suite)), "s CPU"};
    for (const auto& contender : all) {
      panel.bars.push_back({contender->name, contender->build().cpu_seconds});
      require_same_code(*all.front(), *contender);
    }
    chart.add(place, panel);
    print_figure("machine code", "identical for all");
    return panel;
  }

  // Each call starts from the shapes, as an engine's does.
  static double time_stoker_calls(const Workload& workload) {
    const doubles::Library stays_open(STOKER_BINARY_DIR "/bench/libcuda.so.1");
    RuntimeOptions options = workload.options(kKeptStore);
    options.settings["TEMPLATE_PATH"] = fs::path(workload.directory).parent_path();
    Runtime runtime(options);
    std::vector<std::array<std::int64_t, 3>> shapes;
    for (const TextValues& values : workload.kernels) {
      const auto size = [&](int i) { return std::stoll(values[i].second); };
      shapes.push_back({size(0), size(1), size(2)});
    }
    // The idle driver reads no memory, so the addresses only have to be far apart.
    const auto address = [](std::uintptr_t number) { return std::bit_cast<void*>(number << 36); };
    static constexpr Name kGemm = "fp8_gemm";
    return nanoseconds_each(shapes.size(), [&](std::size_t i) {
      const auto [m, n, k] = shapes[i];
      runtime.call(kGemm, {Tensor(address(1), DType::f32, {(n + 127) / 128, (k + 127) / 128}),
                           Tensor(address(2), DType::f8e4m3, {m, k}),
                           Tensor(address(3), DType::f8e4m3, {n, k}),
                           Tensor(address(4), DType::bf16, {m, n}),
                           Tensor(address(5), DType::f32, {(k + 127) / 128, (m + 3) / 4 * 4})});
    });
  }

  bool trial_;

 public:
  const Chart chart;
};

constexpr std::pair<const char*, void (Cases::*)() const> kCases[] = {
    {"overhead", &Cases::overhead}, {"deepgemm", &Cases::deepgemm}, {"cub", &Cases::cub},
    {"builtins", &Cases::builtins}, {"ranks", &Cases::ranks},       {"start", &Cases::start},
    {"call", &Cases::call}};

std::string only;

void measure(bool trial) {
  std::vector<std::string> known;
  for (const auto& item : kCases) known.emplace_back(item.first);
  const std::string wanted = only.empty() ? join(known, ",") : only;
  const auto names = split(wanted, ',');
  for (const std::string_view name : names) {
    if (std::ranges::count(known, name) == 0) throw InputError(unknown_name("case", name, known));
  }
  const Cases cases(trial);
  for (const auto& [name, method] : kCases) {
    if (std::ranges::count(names, name) > 0) (cases.*method)();
  }
  fmt::print("The chart is {}\n", cases.chart.draw().string());
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) {
  constexpr std::string_view kOnly = "--only=";
  const auto end = std::remove_if(argv + 1, argv + argc, [&](std::string_view word) {
    if (word.starts_with(kOnly)) stoker::bench::only = word.substr(kOnly.size());
    return word.starts_with(kOnly);
  });
  return stoker::bench::run(static_cast<int>(end - argv), argv, stoker::bench::measure);
}
