#include "runtime/compile/toolchain/post_hook.hpp"

#include <fmt/core.h>

#include <stoker/error.hpp>

#include "base/files.hpp"

namespace stoker::compile {
namespace {

std::string digest_of_hook(const Recipe& recipe) {
  return digest_of(read_file(recipe.post_hook)).hex();
}

}  // namespace

void identify_post_hook(Recipe& recipe) {
  if (recipe.post_hook.empty()) return;
  recipe.post_hook = absolute_path(recipe.post_hook);
  recipe.post_hook_digest = digest_of_hook(recipe);
}

std::string run_post_hook(const Recipe& recipe, const std::string& binary, const CompileDir& dir) {
  constexpr const char* kFile = "kernel.bin";
  dir.write(kFile, binary);
  std::vector<std::string> command = {recipe.post_hook, dir.directory() / kFile};
  if (recipe.post_hook.ends_with(".py")) command.insert(command.begin(), "python3");
  dir.run_compiler(command);
  if (digest_of_hook(recipe) != recipe.post_hook_digest) {
    throw CompileError(
        fmt::format("the post hook {} changed during the compile", recipe.post_hook));
  }
  return dir.read_output(kFile);
}

}  // namespace stoker::compile
