#include "tests/runtime/backends/cuda/driver/cubins.hpp"

#include <cstdlib>
#include <map>

#include "runtime/compile/toolchain/programs.hpp"
#include "tests/support/check.hpp"

namespace stoker::test {

ProcessResult run_nvcc(const fs::path& directory, std::vector<std::string> arguments) {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string(value != nullptr ? value : "");
  };
  const auto nvcc =
      action::find_program("nvcc", variable("CUDA_HOME") + "/bin:" + variable("PATH"));
  REQUIRE_MESSAGE(nvcc, "these tests need nvcc on PATH or in CUDA_HOME");
  arguments.insert(arguments.begin(), {fs::canonical(*nvcc), "-std=c++20"});
  return run_process({.command = arguments,
                      .environment = {"PATH=" + variable("PATH"), "TMPDIR=" + directory.string()},
                      .directory = directory,
                      .time_limit = std::chrono::minutes(10)},
                     [] { return false; });
}

const Cubin& cubin_for(const std::string& target) {
  static std::map<std::string, Cubin> cubins;
  if (!cubins.contains(target)) {
    const TempDirectory directory;
    const auto result = run_nvcc(directory.path(), {"-cubin", "-arch=" + target, "-Xptxas", "-v",
                                                    "-o", "out", kInputs + "/kernels.cu"});
    REQUIRE_MESSAGE(result.succeeded, result.output);
    cubins[target] = {read_file(directory / "out"), result.output};
  }
  return cubins[target];
}

}  // namespace stoker::test
