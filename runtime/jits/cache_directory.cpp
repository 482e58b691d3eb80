#include "runtime/jits/cache_directory.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "base/json.hpp"
#include "base/text.hpp"
#include "runtime/backends/cuda/cubin.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::jits {
namespace {

// An engine's root, its directory for DeepGEMM, a rank's own, `cache`, and the kernel's.
constexpr int kDeepest = 4;
constexpr std::size_t kLargestRecord = 1 << 20;

// Before DeepJIT, DeepGEMM recorded no command. These were its flags.
constexpr std::string_view kDeepGemmFlags =
    "-std=c++20 -O3 --expt-relaxed-constexpr --expt-extended-lambda "
    "--diag-suppress=39,161,174,177,186,940 --ptxas-options=--register-usage-level=10 "
    "--compiler-options=-fPIC,-O3,-fconcepts,-Wno-deprecated-declarations,-Wno-abi";

bool has(const fs::path& directory, const char* name) {
  std::error_code ignored;
  return fs::is_regular_file(directory / name, ignored);
}

void collect(const fs::path& directory, int depth, std::vector<fs::path>& kernels) {
  if (has(directory, "kernel.cu") || has(directory, "kernel.asc") || has(directory, ".committed"))
    return kernels.push_back(directory);
  std::error_code error;
  for (fs::directory_iterator item(directory, error), end;
       !error && depth < kDeepest && item != end; item.increment(error)) {
    std::error_code ignored;
    if (item->is_directory(ignored) && item->path().filename() != "tmp")
      collect(item->path(), depth + 1, kernels);
  }
  if (error && depth == 0)
    throw InputError(fmt::format("cannot read {}: {}", directory.string(), error.message()));
}

// As DeepGEMM chooses it for the GPU that the cubin was made for.
std::string deepgemm_target(const fs::path& kernel, const std::string& otherwise) {
  try {
    const int number = backends::cuda::architecture_of_cubin(read_file(kernel / "kernel.cubin"));
    return number == 100 || number == 103 ? "sm_100f" : fmt::format("sm_{}a", number);
  } catch (const Error& error) {
    const std::string name = kernel.filename();
    if (name.starts_with("kernel.sm90_")) return "sm_90a";
    if (name.starts_with("kernel.sm100_")) return "sm_100f";
    if (!otherwise.empty()) return otherwise;
    throw InputError(
        fmt::format("its target is unknown ({}); STOKER_JIT_TARGET can name it", error.what()));
  }
}

CompilerCall recorded_call(const fs::path& kernel) {
  const fs::path file = kernel / "meta.json";
  const JsonDocument meta(read_file(file, kLargestRecord), file);
  const Json& command = meta.root().at("command");
  const Words words = compile::split_command(command.string());
  const auto link = std::ranges::find(words, "&&");
  if (link == words.begin()) command.fail("expected a compiler's command line");
  const Words arguments(words.begin() + 1, link);
  if (!has(kernel, "kernel.asc")) return read_nvcc_call(arguments);

  if (words.end() - link < 2) command.fail("expected the linker's command line after &&");
  CompilerCall call = read_bisheng_call(arguments, fs::path(words[0]).parent_path().parent_path());
  call.source.link_flags = read_link_call({link + 2, words.end()}).source.link_flags;
  return call;
}

}  // namespace

std::vector<fs::path> kernels_in(const fs::path& directory) {
  std::vector<fs::path> kernels;
  collect(directory, 0, kernels);
  if (kernels.empty()) {
    throw InputError(fmt::format(
        "{} is not a DeepGEMM or DeepJIT cache with kernels: no directory in it has a kernel.cu "
        "or a kernel.asc. To use another Stoker store, list it in CACHE_DIR or export a bundle of "
        "it",
        directory.string()));
  }
  std::ranges::sort(kernels);
  return kernels;
}

CompilerCall read_kernel(const fs::path& kernel, const std::string& target) {
  const bool is_ascend = has(kernel, "kernel.asc");
  CompilerCall call;
  if (is_ascend || has(kernel, "meta.json") || has(kernel, ".committed")) {
    call = recorded_call(kernel);
  } else {
    call.source.flags = compile::split_command(kDeepGemmFlags);
    call.target = deepgemm_target(kernel, target);
  }
  call.input = kernel / (is_ascend ? "kernel.asc" : "kernel.cu");
  read_input(call);
  if (call.needs_its_directory) throw InputError("its source includes a file beside it");
  if (trim(call.source.text).empty()) throw InputError("its source is empty");
  return call;
}

}  // namespace stoker::jits
