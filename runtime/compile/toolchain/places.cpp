#include "runtime/compile/toolchain/places.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/action/programs.hpp"
#include "runtime/compile/toolchain/toolchain.hpp"

namespace stoker::compile {

TextMap environment_of(const Recipe& recipe, const Settings& settings) {
  TextMap environment = settings.environment;
  std::erase_if(environment, [](const auto& variable) {
    // Messages are read, so they must be in English.
    const std::string& name = variable.first;
    return may_hold_secret(name) || name.starts_with("LC_") || name == "LANG" || name == "LANGUAGE";
  });
  // The first four are in the recipe as flags and directories. The next two would write files, and
  // a preloaded library was meant for this process.
  for (const char* name : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CPATH", "CPLUS_INCLUDE_PATH",
                           "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "LD_PRELOAD"}) {
    environment.erase(name);
  }
  environment["PATH"] = action::program_path(settings);
  // A fixed date, so that __DATE__ and __TIME__ cannot make a stored binary stale.
  environment["SOURCE_DATE_EPOCH"] = "0";
  for (const auto& [name, value] : recipe.environment) environment[name] = value;
  return environment;
}

action::Places places_of(const Recipe& recipe, const CompilerInfo* compiler,
                         const Settings& settings) {
  action::Places places{.environment = environment_of(recipe, settings),
                        .has_toolchain = compiler != nullptr};
  for (const std::string& directory : recipe.include_dirs) places.includes.push_back({directory});
  for (const std::string& directory : recipe.system_include_dirs)
    places.includes.push_back({directory, 'S'});
  if (!recipe.post_hook.empty())
    places.named.emplace_back("hook", fs::path(recipe.post_hook).parent_path());
  if (compiler == nullptr) return places;

  places.toolchain = compiler->roots;
  for (const auto& program : compiler->programs) places.toolchain.push_back(program);
  for (std::size_t i = 0; i < compiler->search_path.size(); ++i)
    places.toolchain.emplace_back(fmt::format("headers {}", i), compiler->search_path[i]);
  // These say where the toolchain is, and its content is compared wherever it is.
  for (const char* name :
       {"CUDA_HOME", "CUDA_PATH", "NVCC_CCBIN", "ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"})
    places.environment.erase(name);
  return places;
}

}  // namespace stoker::compile
