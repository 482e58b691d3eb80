#include "runtime/backends/ascend/backend.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/embedded.hpp"
#include "runtime/backends/ascend/commands.hpp"
#include "runtime/backends/ascend/driver.hpp"
#include "runtime/backends/ascend/object.hpp"
#include "runtime/backends/ascend/toolchain.hpp"
#include "runtime/backends/ascend_types.hpp"
#include "runtime/compile/options.hpp"
#include "runtime/compile/toolchain/programs.hpp"
#include "templates/include/stoker/ascend_chips.hpp"

namespace stoker::backends::ascend {
namespace {

// The recipe's flags without those that only repeat what the toolchain passes itself.
std::vector<compile::Argument> own_flags(const compile::Recipe& recipe) {
  const Mode mode = mode_of(recipe.flags);
  if (mode == Mode::simt && recipe.target == "dav-2201") {
    throw InputError(
        fmt::format("dav-2201 has no SIMT, so {} needs the target dav-3510", kSimtFlag));
  }
  const std::vector<std::string> fixed = compiler_options(mode, recipe.target);
  std::vector<compile::Argument> kept;
  for (const compile::Argument& argument : parse_options(recipe.flags, compile::gcc_options())) {
    using enum compile::Role;
    const std::string& flag = argument.words[0];
    if (argument.is("--npu-arch")) {
      if (argument.value == recipe.target) continue;
      throw InputError(fmt::format("the flag --npu-arch={} contradicts the target {}",
                                   argument.value, recipe.target));
    }
    if (const compile::Role role = argument.role();
        role == output || role == preprocess || role == depfile || argument.is("-S")) {
      throw InputError(
          fmt::format("the flag {} is not allowed: Stoker chooses bisheng's outputs", flag));
    }
    if (std::ranges::count(fixed, flag) == 0) kept.push_back(argument);
  }
  return kept;
}

class AscendBackend final : public Backend {
 public:
  std::string_view name() const override { return "ascend"; }

  std::vector<std::string> targets() const override {
    std::vector<std::string> names;
    for (const auto& chip : stoker::ascend::kChips) names.emplace_back(chip.target);
    return names;
  }
  bool owns(std::string_view target) const override {
    return std::ranges::count(targets(), target) != 0;
  }

  templates::Dialect dialect(std::string_view /*target*/) const override {
    return {templates::Section::ascend, ascend_type};
  }
  Facts facts(std::string_view target) const override { return ascend_facts(target); }

  void complete(compile::Recipe& recipe, const Settings& settings) const override {
    // -O and -std go in a fixed position, so that passing their default does not change the key.
    std::vector<std::string> flags = {"-O2", fmt::format("-std=c++{}", settings.cpp_standard)};
    if (settings.kernel_debug_info) {
      flags.insert(flags.end(), {"-g", "-gdwarf-5", "-gembed-source", "-gline-tables-only"});
    }
    for (const compile::Argument& argument : own_flags(recipe)) {
      if (argument.is("-O")) {
        flags[0] = argument.words[0];
      } else if (argument.is("-std")) {
        flags[1] = "-std=" + argument.value;
      } else {
        flags.insert(flags.end(), argument.words.begin(), argument.words.end());
      }
    }
    // So does the flag that selects AICPU.
    if (std::erase(flags, kAicpuFlag) != 0) flags.insert(flags.begin(), kAicpuFlag);
    recipe.flags = std::move(flags);
    recipe.include_dirs.push_back(fmt::format("{}/include", kEmbeddedRoot));
    compile::add_directories_of_variables(recipe, settings);
  }

  std::vector<KernelInfo> inspect(std::string_view binary) const override {
    std::vector<KernelInfo> kernels;
    for (const KernelMeta& kernel : read_object(binary).kernels) kernels.push_back(kernel.info());
    return kernels;
  }

  std::unique_ptr<compile::Toolchain> find_toolchain(const Settings& settings) const override {
    return ascend::find_toolchain(settings);
  }
  std::unique_ptr<Driver> open_driver(const Settings& settings,
                                      std::string_view /*target*/) const override {
    return ascend::open_driver(settings);
  }
};

}  // namespace

const Backend& backend() {
  static const AscendBackend instance;
  return instance;
}

}  // namespace stoker::backends::ascend
