// stoker-nvcc: nvcc with a store behind it.

#include <fmt/core.h>

#include "base/text.hpp"
#include "runtime/backends/cuda/toolkit.hpp"
#include "runtime/compile/recipe.hpp"
#include "runtime/compile/toolchain/programs.hpp"
#include "tools/wrappers/wrapper.hpp"

namespace stoker::wrappers {
namespace {

constexpr Tool kNvcc = {"nvcc", "sm_", backends::cuda::find_nvcc};

// The toolchain adds the flags of nvcc's two variables by itself, but they must pass the same tests
// as the others. Returns the command with them.
Words with_variables(const Words& arguments, const Settings& settings) {
  const std::string before = settings.variable("NVCC_PREPEND_FLAGS");
  const std::string after = settings.variable("NVCC_APPEND_FLAGS");
  if (contains(before, "-std"))
    throw InputError("NVCC_PREPEND_FLAGS replaces nvcc's default standard");
  if ((before + after).find_first_of("\"'\\") != std::string::npos)
    throw InputError("nvcc keeps the quotes in NVCC_PREPEND_FLAGS and NVCC_APPEND_FLAGS");
  Words words = compile::split_command(before);
  compile::append(words, arguments);
  compile::append(words, compile::split_command(after));
  return words;
}

Words searched_anyway(const Wrapper& wrapper, const Source& whole) {
  compile::Recipe recipe{whole};
  compile::normalize(recipe);
  Words directories = wrapper.system_directories();
  compile::append(directories, recipe.include_dirs);
  compile::append(directories, recipe.system_include_dirs);
  for (const fs::path& root : backends::cuda::toolkit_roots(wrapper.settings()))
    compile::append(directories, {root / "include", root / "include/cccl"});
  return directories;
}

void wrap_nvcc(const Words& arguments) {
  const Wrapper wrapper;
  wrapper.serve(kNvcc, arguments, [&] {
    const CompilerCall whole = jits::read_nvcc_call(with_variables(arguments, wrapper.settings()));
    CompilerCall call = jits::read_nvcc_call(arguments);
    jits::read_input(call, searched_anyway(wrapper, whole.source));
    const Binary binary = wrapper.obtain(call);
    write_output(call.output, binary.bytes);
    fmt::print(stderr, "{}", binary.log);
  });
}

}  // namespace
}  // namespace stoker::wrappers

int main(int argc, char** argv) {
  using namespace stoker::wrappers;
  return exit_status_of("stoker-nvcc", [&] { wrap_nvcc({argv + 1, argv + argc}); });
}
