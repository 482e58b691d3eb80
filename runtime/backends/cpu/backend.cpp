#include "runtime/backends/cpu/backend.hpp"

#include <algorithm>

#include "base/embedded.hpp"
#include "runtime/backends/cpu/common/binary.hpp"
#include "runtime/backends/cpu/common/driver.hpp"
#include "runtime/backends/cpu/common/flags.hpp"
#include "runtime/backends/cpu/common/flavour.hpp"
#include "runtime/backends/cpu/common/toolchain.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::backends::cpu {
namespace {

class HostBackend final : public Backend {
 public:
  std::string_view name() const override { return "host"; }
  std::vector<std::string> targets() const override { return all_targets(); }
  bool owns(std::string_view target) const override {
    return std::ranges::count(all_targets(), target) > 0;
  }
  templates::Dialect dialect(std::string_view target) const override {
    return flavour_for(target).dialect(target);
  }
  Facts facts(std::string_view target) const override {
    return flavour_for(target).target_facts(target);
  }

  void complete(compile::Recipe& recipe, const Settings& settings) const override {
    if (const unsigned traits = flavour_for(recipe.target).traits_of(recipe.flags)) {
      recipe.defines.emplace_back("STOKER_HOST_FLAVOUR_TRAITS", std::to_string(traits));
    }
    recipe.flags = portable_flags(recipe.flags);
    add_compiler_flags(recipe, settings);
    compile::normalize(recipe);  // So that the flavour sees every include directory.
    flavour_for(recipe.target).complete(recipe);
    recipe.include_dirs.push_back(std::string(kEmbeddedRoot) + "/include");
    compile::add_directories_of_variables(recipe, settings);
  }

  std::vector<KernelInfo> inspect(std::string_view binary) const override {
    std::vector<KernelInfo> kernels;
    for (BinaryKernel& kernel : read_kernels(binary)) kernels.push_back(std::move(kernel.info));
    return kernels;
  }

  std::unique_ptr<compile::Toolchain> find_toolchain(const Settings& settings) const override {
    return find_system_compiler(settings);
  }
  std::unique_ptr<Driver> open_driver(const Settings& settings,
                                      std::string_view target) const override {
    return open_cpu_driver(target.empty() ? "host" : target, settings.launch_timeout);
  }
};

}  // namespace

const Backend& backend() {
  static const HostBackend instance;
  return instance;
}

}  // namespace stoker::backends::cpu
