// stoker-nvcc: nvcc with a store behind it.
//
// Every compile is an action, but for the -cubin of a source that only names one kernel. That is
// stored as a kernel, so that it hits what templates and plans have made.

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "runtime/action/cache/action_cache.hpp"
#include "runtime/action/programs.hpp"
#include "runtime/action/wrappers.hpp"
#include "runtime/backends/cuda/toolkit.hpp"
#include "runtime/compile/toolchain/programs.hpp"
#include "tools/wrappers/host_compiler.hpp"
#include "tools/wrappers/wrapper.hpp"

namespace stoker::wrappers {
namespace {

// TileLang passes $CXX as the host compiler, which may be a link to stoker-c++.
Words with_real_host_compiler(const Words& arguments, const Settings& settings) {
  const auto is_ccbin = [](const std::string& word) {
    return word.starts_with("-ccbin") || word.starts_with("--compiler-bindir");
  };
  if (std::ranges::none_of(arguments, is_ccbin)) return arguments;
  Words words;
  try {
    for (const compile::Argument& argument : compile::parse_options(arguments)) {
      if (!argument.is("-ccbin") || !action::leads_to_wrapper(argument.value, settings)) {
        compile::append(words, argument.words);
        continue;
      }
      const std::string name = host_command(argument.value).front();
      // The name alone, so that the key is the same on a machine that has no such program.
      compile::append(words, argument.with_value(name));
    }
  } catch (const InputError&) {
    return arguments;
  }
  return words;
}

// The call as a request for one kernel, if a template or a plan could make the same request.
std::optional<CompilerCall> as_kernel(const Words& arguments, const Settings& settings) {
  if (std::ranges::count(arguments, "-cubin") + std::ranges::count(arguments, "--cubin") == 0)
    return std::nullopt;
  const std::string before = settings.variable("NVCC_PREPEND_FLAGS");
  const std::string after = settings.variable("NVCC_APPEND_FLAGS");
  // nvcc keeps the quotes in these two, where a shell would remove them.
  if ((before + after).find_first_of("\"'\\") != std::string::npos) return std::nullopt;
  Words words = compile::split_command(before);
  compile::append(words, arguments);
  compile::append(words, compile::split_command(after));
  try {
    CompilerCall call = jits::read_nvcc_call(words);
    jits::read_input(call);
    std::error_code ignored;
    const fs::file_status output = fs::status(call.output, ignored);
    if (call.output != "-" && (!fs::exists(output) || fs::is_regular_file(output))) return call;
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it is an action, then.
  }
  return std::nullopt;
}

int compile_with_nvcc(Wrapper& wrapper, const Tool& nvcc, const Words& arguments) {
  std::optional<CompilerCall> call = as_kernel(arguments, wrapper.settings());
  if (!call) return wrapper.compile(nvcc, arguments);

  const auto deliver = [&](const compile::Artifact& artifact) {
    action::write_output(absolute_path(call->output), artifact.binary);
    fmt::print(stderr, "{}", artifact.log);
  };
  const auto serve_stored_kernel = [&] {
    const auto artifact = wrapper.find_kernel(*call);
    if (!artifact) return false;
    deliver(*artifact);
    wrapper.log_hit(*call);
    return true;
  };
  if (!call->needs_its_directory && jits::names_one_kernel(*call)) {
    try {
      if (!serve_stored_kernel() && !wrapper.defer_kernel(nvcc, *call))
        deliver(wrapper.compile_kernel(*call));
      return 0;
    } catch (const InputError&) {  // Flags that only the real nvcc can judge.
      return wrapper.compile(nvcc, arguments);
    }
  }
  // A plan or a bundle may hold the whole source as a kernel. There the source's directory is an
  // include directory, which can find other headers than nvcc would, so that is the last resort.
  if (call->needs_its_directory) {
    if (!wrapper.real_program(nvcc).empty()) return wrapper.compile(nvcc, arguments);
    Words& directories = call->source.include_dirs;
    directories.insert(directories.begin(), absolute_path(call->input).parent_path());
  }
  return wrapper.compile(nvcc, arguments, [&] {
    try {
      return serve_stored_kernel() ||
             (!call->needs_its_directory && wrapper.defer_kernel(nvcc, *call));
    } catch (const InputError&) {
      return false;
    }
  });
}

int wrap_nvcc(Words arguments) {
  TextMap variables;
  if (const auto launched = take_launched_program(arguments)) {
    // An engine names its nvcc also in an image that has none.
    const bool is_missing = contains(*launched, "/") && !action::is_executable(*launched);
    if (*launched != "nvcc")
      variables["STOKER_JIT_NVCC_COMPILER"] = is_missing ? "none" : *launched;
  }
  Wrapper wrapper(variables);
  const Tool nvcc = {"nvcc", backends::cuda::find_nvcc};
  arguments = with_real_host_compiler(arguments, wrapper.settings());
  return wrapper.serve(nvcc, arguments,
                       [&] { return compile_with_nvcc(wrapper, nvcc, arguments); });
}

}  // namespace
}  // namespace stoker::wrappers

int main(int argc, char** argv) {
  using namespace stoker::wrappers;
  return exit_status_of("stoker-nvcc", [&] { return wrap_nvcc({argv + 1, argv + argc}); });
}
