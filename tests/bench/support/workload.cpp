#include "tests/bench/support/workload.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <map>
#include <random>
#include <set>
#include <stdexcept>

#include "base/elf.hpp"
#include "base/text.hpp"
#include "tests/bench/support/bench.hpp"

namespace stoker::bench {
namespace {

// DeepSeek-V3's dense FP8 layers as (n, k), at tensor parallelism 8 and then 1.
constexpr std::pair<int, int> kLayers[] = {
    {2112, 7168},  {3072, 1536}, {4096, 512},   {7168, 2048},  {4608, 7168},  {7168, 2304},
    {512, 7168},   {7168, 256},  {1536, 7168},  {576, 7168},   {24576, 1536}, {32768, 512},
    {7168, 16384}, {4096, 7168}, {36864, 7168}, {7168, 18432},
};
// H100 SXM, H100 PCIe, H20, and an H100 that leaves 12 SMs to communication.
constexpr int kSmCounts[] = {132, 114, 78, 120};
constexpr int kMaxTokens = 16384;

// Adds the kernels that one kind of device needs.
void add_deepgemm_kernels(Workload& workload, Runtime& runtime, int sm_count) {
  std::set<std::string> entries;
  std::vector<TextValues> kernels;
  for (const auto& [n, k] : kLayers) {
    for (int m = 16; m <= kMaxTokens; m += m < 128 ? 16 : 64) {
      const TextValues values = {{"m", std::to_string(m)},
                                 {"n", std::to_string(n)},
                                 {"k", std::to_string(k)},
                                 {"sms", std::to_string(sm_count)}};
      if (entries.insert(runtime.render(workload.directory, borrow(values)).entry).second) {
        kernels.push_back(values);
      }
    }
  }
  // Not std::shuffle, whose order differs between standard libraries.
  std::mt19937 random(1);
  for (std::size_t left = kernels.size(); left > 0; --left) {
    std::swap(kernels[random() % left], kernels[left - 1]);
    workload.kernels.push_back(kernels[left - 1]);
  }
}

std::map<std::string_view, std::string_view> machine_code(std::string_view cubin) {
  std::map<std::string_view, std::string_view> code;
  const elf::File file(cubin);
  for (const elf::Section& section : file.sections()) {
    if (section.name.starts_with(".text.")) code[section.name] = section.bytes;
  }
  if (code.empty()) throw std::runtime_error("a cubin holds no machine code");
  return code;
}

}  // namespace

Workload Workload::slice(std::size_t from, std::size_t to) const {
  if (to > kernels.size()) {
    throw std::runtime_error(fmt::format("{} has only {} kernels", directory, kernels.size()));
  }
  return {directory, {kernels.begin() + from, kernels.begin() + to}, include_dirs};
}

RuntimeOptions Workload::options(const fs::path& store) const {
  return {.settings = {{"CACHE_DIR", store}, {"TARGET", kTarget}}, .include_dirs = include_dirs};
}

std::string Workload::plan_item(std::string_view path) const {
  std::vector<std::string> items;
  for (const TextValues& values : kernels) {
    std::vector<std::string> pairs;
    for (const auto& [name, value] : values)
      pairs.push_back(fmt::format(R"("{}": "{}")", name, value));
    items.push_back("{" + join(pairs, ", ") + "}");
  }
  return fmt::format(R"({{"template": "{}", "with": [{}]}})", path, join(items, ", "));
}

Workload deepgemm_template() {
  const char* headers = std::getenv("STOKER_DEEPGEMM_INCLUDE");
  if (headers == nullptr) {
    throw std::runtime_error("set STOKER_DEEPGEMM_INCLUDE, or run this through tools/dev bench");
  }
  return {STOKER_SOURCE_DIR "/examples/deepgemm/fp8_gemm", {}, {headers}};
}

Workload deepgemm_kernels(std::size_t count) {
  Workload workload = deepgemm_template();
  const TempDirectory unused;
  Runtime runtime(workload.options(unused.path()));
  for (const int sm_count : kSmCounts) {
    if (workload.kernels.size() < count) add_deepgemm_kernels(workload, runtime, sm_count);
  }
  return workload.slice(0, count);
}

Workload block_sorts(std::size_t count) {
  Workload workload{STOKER_SOURCE_DIR "/tests/bench/block_sort"};
  for (const char* items : {"4", "1", "2", "8"}) {
    for (const char* threads : {"128", "256"}) {
      for (const char* dtype : {"i32", "f32"}) {
        workload.kernels.push_back({{"dtype", dtype}, {"threads", threads}, {"items", items}});
      }
    }
  }
  return workload.slice(0, count);
}

std::vector<Workload> builtin_kernels(bool few) {
  const TempDirectory unused;
  Runtime runtime(Workload().options(unused.path()));
  std::vector<Workload> workloads;
  for (const auto& directory :
       std::set<fs::path>(fs::directory_iterator(STOKER_SOURCE_DIR "/templates/kernels"), {})) {
    Workload workload{directory, {}, {STOKER_SOURCE_DIR "/templates/include"}};
    workload.kernels.push_back(runtime.describe(workload.directory).example);
    workload.kernels.back().emplace_back("device.sm_count", "132");
    workloads.push_back(std::move(workload));
  }
  workloads.resize(few ? 2 : workloads.size());
  return workloads;
}

bool has_same_machine_code(std::string_view cubin, std::string_view other) {
  return machine_code(cubin) == machine_code(other);
}

Compiled compile_each_with_nvcc(const Workload& workload) {
  const TempDirectory directory;
  Runtime runtime(workload.options(directory / "unused"));
  std::vector<Command> commands;
  for (const TextValues& values : workload.kernels) {
    const Source source = runtime.render(workload.directory, borrow(values));
    const std::string stem = directory / std::to_string(commands.size());
    write_file(stem + ".cu",
               fmt::format("{}\nvoid* address() {{ return (void*)&{}; }}\n",
                           replace_all(source.text, "#pragma once", ""), source.entry));
    Command command = {"nvcc", "-std=c++20", "-O3", fmt::format("-arch={}", kTarget), "-cubin"};
    command.insert(command.end(), source.flags.begin(), source.flags.end());
    for (const std::string& headers : workload.include_dirs) command.push_back("-I" + headers);
    command.insert(command.end(), {stem + ".cu", "-o", stem + ".cubin"});
    commands.push_back(std::move(command));
  }
  Compiled compiled{run_commands(commands, cores())};
  for (const Command& command : commands) compiled.cubins.push_back(read_file(command.back()));
  return compiled;
}

Compiled prewarm(const Workload& workload, const fs::path& store) {
  const TempDirectory directory;
  fs::create_directory_symlink(workload.directory, directory / "template");
  write_file(directory / "plan.json", "[" + workload.plan_item("./template") + "]");
  Command command = {kStoker, "prewarm", directory / "plan.json"};
  command.insert(command.end(), {"--target", kTarget, "--cache-dir", store});
  for (const std::string& headers : workload.include_dirs) command.push_back("-I" + headers);

  Compiled compiled{run_commands({command})};
  Runtime runtime(workload.options(store));
  for (const TextValues& values : workload.kernels) {
    Binary binary = runtime.compile(workload.directory, borrow(values));
    if (binary.was_compiled) throw std::runtime_error("the prewarm left out " + binary.symbol);
    compiled.cubins.push_back(std::move(binary.bytes));
  }
  return compiled;
}

void require_same_machine_code(const Compiled& baseline, const Compiled& batched) {
  const std::size_t count = batched.cubins.size();
  std::size_t identical = 0;
  for (std::size_t i = 0; i < count; ++i) {
    identical += has_same_machine_code(batched.cubins[i], baseline.cubins.at(i)) ? 1 : 0;
  }
  print_figure("identical machine code", fmt::format("{} of {}", identical, count));
  if (identical != count) throw std::runtime_error("batching changed the machine code");
}

Cost compare_prewarm(const Workload& workload, const Compiled& baseline, double target_ratio) {
  const TempDirectory store;
  const Compiled batched = prewarm(workload, store.path());
  const std::size_t count = workload.kernels.size();

  fmt::print("Cold prewarm of {} kernels of {}, on {} cores\n", count,
             fs::path(workload.directory).filename().string(), cores());
  print_figure("one nvcc -cubin each", baseline.cost.text());
  print_figure("stoker prewarm", batched.cost.text());
  print_at_least("CPU time", baseline.cost.cpu_seconds / batched.cost.cpu_seconds, target_ratio,
                 "times less");
  print_figure("wall time", fmt::format("{:.2f} times less",
                                        baseline.cost.wall_seconds / batched.cost.wall_seconds));
  require_same_machine_code(baseline, batched);
  return batched.cost;
}

}  // namespace stoker::bench
