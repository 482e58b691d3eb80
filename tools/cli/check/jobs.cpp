#include "tools/cli/check/jobs.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <tuple>

#include "base/embedded.hpp"
#include "base/process.hpp"
#include "base/task_pool.hpp"
#include "base/text.hpp"
#include "runtime/action/job_budget.hpp"
#include "runtime/backends/backend.hpp"
#include "runtime/backends/cpu/common/flags.hpp"
#include "runtime/compile/toolchain/programs.hpp"
#include "templates/manifest/directory.hpp"
#include "tools/common/signals.hpp"

namespace stoker::cli {
namespace {

using check::Headers;
using compile::append;

constexpr const char* kProgram = "stoker-check";
constexpr std::size_t kKernelsPerJob = 32;
constexpr std::chrono::seconds kTimeLimit(600);

std::string embedded(std::string_view path) {
  return fmt::format("{}/include/{}", kEmbeddedRoot, path);
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// Empty if there is no toolkit. The compiler may be a wrapper script somewhere else.
fs::path cuda_headers(const KernelOutline& kernel) {
  if (kernel.compiler.empty()) return {};
  const fs::path roots[] = {fs::path(kernel.compiler).parent_path().parent_path(),
                            variable("CUDA_HOME"), variable("CUDA_PATH"), "/usr/local/cuda"};
  for (const fs::path& root : roots) {
    for (const char* below :
         {"include", "targets/x86_64-linux/include", "targets/sbsa-linux/include"}) {
      if (!root.empty() && templates::is_file(root / below / "crt/host_defines.h"))
        return root / below;
    }
  }
  return {};
}

std::vector<std::string> toolkit_arguments(const KernelOutline& kernel, const fs::path& headers) {
  const std::int64_t arch = kernel.facts.at("target.arch");
  const bool is_specific = kernel.target.ends_with('a');
  const bool is_family = kernel.target.ends_with('f');
  // Clang has no family targets, and names an architecture's own features as an older nvcc does.
  std::vector<std::string> arguments = {
      "-x",
      "cuda",
      "--cuda-device-only",
      "-nocudainc",
      "-nocudalib",
      "-Wno-unknown-cuda-version",
      fmt::format("--cuda-gpu-arch=sm_{}{}", arch, is_specific ? "a" : ""),
      "-isystem",
      headers,
      "-isystem",
      headers / "cccl",
      "-idirafter",
      embedded("check/stand_ins"),
      "-include",
      embedded("check/cuda_toolkit.h")};
  if (is_specific) arguments.push_back(fmt::format("-D__CUDA_ARCH_SPECIFIC__={}0", arch));
  if (is_specific || is_family)
    arguments.push_back(fmt::format("-D__CUDA_ARCH_FAMILY_SPECIFIC__={}0", arch));
  return arguments;
}

// The lines of a source that was rendered are not those of its file.
std::string file_of(const Source& source) {
  const auto found = std::ranges::find_if(source.include_dirs, [&](const std::string& directory) {
    return !source.name.empty() && templates::is_file(fs::path(directory) / source.name);
  });
  if (found == source.include_dirs.end()) return "/<source>";
  const fs::path file = fs::path(*found) / source.name;
  return file.extension() == ".in" ? file.string() + " (rendered)" : file.string();
}

fs::path find_checker() {
  std::error_code ignored;
  fs::path beside = fs::read_symlink("/proc/self/exe", ignored).parent_path() / kProgram;
  if (action::is_executable(beside)) return beside;
  if (const auto found = action::find_program(kProgram, variable("PATH"))) return *found;
  throw ToolchainError(fmt::format(
      "this needs the program {}, which is neither beside stoker nor in PATH. Install Clang 22's "
      "development files (on Debian: libclang-22-dev, libclang-cpp22-dev and llvm-22-dev), and in "
      "Stoker's source run 'pip install . --config-settings cmake.define.STOKER_BUILD_CHECK=ON' or "
      "'tools/dev build'",
      kProgram));
}

int job_limit(const Runtime& runtime) {
  const std::vector<SettingInfo> settings = runtime.settings();
  const auto jobs = parse_integer(std::ranges::find(settings, "JOBS", &SettingInfo::name)->value);
  return jobs > 0 ? static_cast<int>(*jobs) : action::default_job_budget();
}

std::vector<check::KernelReport> run_one(const fs::path& program, const check::Job& job) {
  const TempDirectory directory;
  write_file(directory / "job", encode(job));
  Process process{
      {program, directory / "job", directory / "result"}, {}, fs::current_path(), kTimeLimit};
  for (char** entry = environ; *entry != nullptr; ++entry) process.environment.emplace_back(*entry);
  const ProcessResult result = run_process(process, CancelOnSignal::was_signalled);
  if (!result.succeeded)
    throw ToolchainError(
        fmt::format("cannot check {}: {}", job.kernels.front().name, result.output));
  return check::decode_reports(read_file(directory / "result"));
}

}  // namespace

Facts typical_device(const std::string& target) {
  const Facts facts = backends::backend_for(target).facts(target);
  const std::int64_t arch = facts.at("target.arch");
  if (const ascend::Chip* chip = ascend::find_chip(static_cast<int>(arch));
      chip && contains(target, "dav-"))
    return {{"device.cube_cores", chip->cube_cores}, {"device.vector_cores", 2 * chip->cube_cores}};
  struct Gpu {
    std::int64_t sm_count;
    std::int64_t l2_mebibytes;
  };
  constexpr Gpu kA100{108, 40};
  constexpr Gpu kH100{132, 50};
  constexpr Gpu kB200{148, 126};
  const Gpu gpu = arch < 90 ? kA100 : arch < 100 ? kH100 : kB200;
  return {{"device.arch", arch},
          {"device.sm_count", gpu.sm_count},
          {"device.max_shared_bytes", facts.at("target.max_shared_bytes")},
          {"device.max_threads_per_sm", 2048},
          {"device.l2_bytes", gpu.l2_mebibytes << 20}};
}

check::Job job_for(const KernelOutline& kernel) {
  check::Job job{.kernels = {kernel}, .file = file_of(kernel.source)};
  const bool is_for_cpu = kernel.target.starts_with("host");
  const fs::path headers = kernel.section == "cuda" && !is_for_cpu ? cuda_headers(kernel) : "";
  if (kernel.section == "ascend") {
    job.arguments = {"-x",
                     "c++",
                     fmt::format("-D__NPU_ARCH__={}", kernel.facts.at("target.arch")),
                     "-I",
                     embedded("host/ascend"),
                     "-include",
                     embedded("check/ascend.h")};
  } else if (headers.empty()) {
    job.headers = is_for_cpu ? Headers::cuda_on_cpu : Headers::cuda_stand_in;
    job.arguments = {
        "-x", "c++", "-I", embedded("host/cuda"), "-include", embedded("check/cuda_on_cpu.h")};
  } else {
    job.headers = Headers::cuda_toolkit;
    job.arguments = toolkit_arguments(kernel, headers);
  }
  for (const std::string& directory : kernel.source.include_dirs)
    append(job.arguments, {"-I", directory});
  for (const auto& [name, value] : kernel.source.defines)
    job.arguments.push_back(fmt::format("-D{}={}", name, value));
  append(job.arguments, backends::cpu::portable_flags(kernel.source.flags));
  // Stoker's own headers need it.
  if (job.headers != Headers::cuda_toolkit) job.arguments.emplace_back("-std=c++20");
  return job;
}

std::vector<check::KernelReport> run_checker(Runtime& runtime, std::vector<check::Job> jobs) {
  struct Batch {
    check::Job job;
    std::vector<std::size_t> members;
  };
  std::vector<Batch> batches;
  std::map<std::tuple<std::string, std::string, std::vector<std::string>>, std::size_t> open;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    const Source& source = jobs[i].kernels.front().source;
    const std::tuple key(jobs[i].file, source.text, jobs[i].arguments);
    const auto found = source.entry.empty() ? open.end() : open.find(key);
    if (found != open.end() && batches[found->second].members.size() < kKernelsPerJob) {
      batches[found->second].job.kernels.push_back(std::move(jobs[i].kernels.front()));
      batches[found->second].members.push_back(i);
      continue;
    }
    if (!source.entry.empty()) open[key] = batches.size();
    batches.push_back({std::move(jobs[i]), {i}});
  }

  const fs::path program = find_checker();
  std::vector<std::vector<check::KernelReport>> reports(jobs.size());
  const CancelOnSignal guard(runtime);
  TaskPool pool(job_limit(runtime));
  for (const Batch& batch : batches) {
    pool.add_last([&] {
      // A source without an entry is alone in its job, and has a report for each of its kernels.
      std::vector<check::KernelReport> found = run_one(program, batch.job);
      for (std::size_t i = 0; i < found.size(); ++i)
        reports[batch.members[std::min(i, batch.members.size() - 1)]].push_back(
            std::move(found[i]));
    });
  }
  pool.run();

  std::vector<check::KernelReport> all;
  for (auto& some : reports) std::ranges::move(some, std::back_inserter(all));
  return all;
}

}  // namespace stoker::cli
