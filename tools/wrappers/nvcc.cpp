// stoker-nvcc: nvcc with a store behind it.

#include <fmt/core.h>

#include "base/text.hpp"
#include "runtime/backends/cuda/toolkit.hpp"
#include "runtime/compile/toolchain/programs.hpp"
#include "runtime/compile/recipe.hpp"
#include "tools/wrappers/wrapper.hpp"

namespace stoker::stand_ins {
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

Words searched_anyway(const StandIn& stand_in, const Source& whole) {
  compile::Recipe recipe{whole};
  compile::normalize(recipe);
  Words folders = stand_in.system_folders();
  compile::append(folders, recipe.include_dirs);
  compile::append(folders, recipe.system_include_dirs);
  for (const fs::path& root : backends::cuda::toolkit_roots(stand_in.settings()))
    compile::append(folders, {root / "include", root / "include/cccl"});
  return folders;
}

void stand_in_for_nvcc(const Words& arguments) {
  const StandIn stand_in;
  stand_in.serve(kNvcc, arguments, [&] {
    const CompilerCall whole =
        engines::read_nvcc_call(with_variables(arguments, stand_in.settings()));
    CompilerCall call = engines::read_nvcc_call(arguments);
    engines::read_input(call, searched_anyway(stand_in, whole.source));
    const Binary binary = stand_in.obtain(call);
    write_output(call.output, binary.bytes);
    fmt::print(stderr, "{}", binary.log);
  });
}

}  // namespace
}  // namespace stoker::stand_ins

int main(int argc, char** argv) {
  using namespace stoker::stand_ins;
  return exit_status_of("stoker-nvcc", [&] { stand_in_for_nvcc({argv + 1, argv + argc}); });
}
