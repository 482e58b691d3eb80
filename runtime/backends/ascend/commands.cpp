#include "runtime/backends/ascend/commands.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/backends/ascend/object.hpp"

namespace stoker::backends::ascend {

Mode mode_of(std::span<const std::string> flags) {
  if (std::ranges::count(flags, kAicpuFlag) != 0) return Mode::aicpu;
  return std::ranges::count(flags, kSimtFlag) != 0 ? Mode::simt : Mode::aicore;
}

std::vector<std::string> compiler_options(Mode mode, std::string_view target) {
  if (mode != Mode::aicpu) return {fmt::format("--npu-arch={}", target), "--cce-aicore-only"};
  // bisheng wants an AI Core architecture even though it compiles nothing for one.
  return {
      "--cce-aicore-lang",
      "--cce-lite-aicpu",
      "--cce-aicpu-launch-with-interface",
      target == "dav-2201" ? "--cce-aicore-arch=dav-c220-vec" : "--cce-aicore-arch=dav-c310-vec",
      "-fPIC",
      "-c"};
}

std::vector<std::string> linker_options(Mode mode) {
  if (mode == Mode::aicpu) {
    // All kernels share one process, so each library has to keep to its own definitions.
    return {"-m",         "aicpulinux",           "-shared", "-soname=libkernel.aicpu.so",
            "-Bsymbolic", "--no-mmap-output-file"};
  }
  std::vector<std::string> options = {"-m", "aicorelinux", "-Ttext", "0", "--no-mmap-output-file"};
  if (mode == Mode::simt) options.push_back(fmt::format("--defsym={}=1", kPureSimtSymbol));
  return options;
}

std::vector<fs::path> toolkit_includes(Mode mode, const fs::path& headers) {
  if (mode != Mode::aicpu) return {headers / "adv_api"};
  const fs::path asc = headers.parent_path();
  return {headers / "adv_api", headers, headers / "basic_api", asc, asc.parent_path() / "include"};
}

}  // namespace stoker::backends::ascend
