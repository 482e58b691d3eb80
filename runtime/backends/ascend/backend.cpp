#include "runtime/backends/ascend/backend.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/embedded.hpp"
#include "runtime/backends/ascend/driver.hpp"
#include "runtime/backends/ascend/object.hpp"
#include "runtime/backends/ascend/toolchain.hpp"
#include "runtime/backends/ascend_types.hpp"
#include "runtime/compile/toolchain/programs.hpp"
#include "templates/include/stoker/ascend_chips.hpp"

namespace stoker::backends::ascend {
namespace {

// The recipe's flags without those that only repeat what the toolchain passes itself.
std::vector<std::string> own_flags(const compile::Recipe& recipe) {
  std::vector<std::string> kept;
  const std::vector<std::string>& flags = recipe.flags;
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (const auto arch = compile::option_value(flags, i, {"--npu-arch"})) {
      if (*arch == recipe.target) continue;
      throw InputError(
          fmt::format("the flag --npu-arch={} contradicts the target {}", *arch, recipe.target));
    }
    for (const char* reserved : {"-o", "-E", "-S", "-M", "-MM", "-MD", "-MMD", "-MF", "-MT"}) {
      if (flags[i] != reserved) continue;
      throw InputError(
          fmt::format("the flag {} is not allowed: Stoker chooses bisheng's outputs", reserved));
    }
    if (flags[i] != "--cce-aicore-only") kept.push_back(flags[i]);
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
    // The level and the standard have one place, so that stating a default leaves the key as it is.
    std::vector<std::string> flags = {"-O2", fmt::format("-std=c++{}", settings.cpp_standard)};
    if (settings.kernel_debug_info) {
      flags.insert(flags.end(), {"-g", "-gdwarf-5", "-gembed-source", "-gline-tables-only"});
    }
    const std::vector<std::string> own = own_flags(recipe);
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (compile::forwards_next_word(own, i)) {
        flags.insert(flags.end(), {own[i], own[i + 1]});
        ++i;
      } else if (own[i].starts_with("-O")) {
        flags[0] = own[i];
      } else if (own[i].starts_with("-std=")) {
        flags[1] = own[i];
      } else {
        flags.push_back(own[i]);
      }
    }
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
