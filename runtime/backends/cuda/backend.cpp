#include "runtime/backends/cuda/backend.hpp"

#include "base/embedded.hpp"
#include "base/text.hpp"
#include "runtime/backends/cuda/cubin.hpp"
#include "runtime/backends/cuda/driver.hpp"
#include "runtime/backends/cuda/flags.hpp"
#include "runtime/backends/cuda/nvcc.hpp"
#include "runtime/backends/cuda/nvrtc/toolchain.hpp"
#include "runtime/backends/cuda_types.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::backends::cuda {
namespace {

// 90 for "sm_90a", or nullopt for a name of another form. nvcc decides whether the target exists.
std::optional<std::int64_t> architecture_of(std::string_view target) {
  if (!target.starts_with("sm_")) return std::nullopt;
  if (target.ends_with('a') || target.ends_with('f')) target.remove_suffix(1);
  const auto number = parse_integer(target.substr(3));
  return number >= 10 && number <= 9999 ? number : std::nullopt;
}

// The most shared memory that one block may opt in to, in KiB.
std::int64_t shared_limit(std::int64_t architecture) {
  if (architecture < 80) return architecture < 70 ? 48 : architecture == 75 ? 64 : 96;
  if (architecture == 80 || architecture == 87) return 163;
  return architecture >= 90 && architecture < 120 ? 227 : 99;
}

class CudaBackend final : public Backend {
 public:
  std::string_view name() const override { return "cuda"; }

  std::vector<std::string> targets() const override {
    return {"sm_90a", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100a", "sm_100f", "sm_120f"};
  }

  bool owns(std::string_view target) const override { return architecture_of(target).has_value(); }

  templates::Dialect dialect(std::string_view) const override {
    return {templates::Section::cuda, cuda_type};
  }

  Facts facts(std::string_view target) const override {
    const std::int64_t architecture = architecture_of(target).value();
    return {{"target.arch", architecture},
            {"target.arch_specific", target.ends_with('a') ? 1 : 0},
            {"target.has_cube", 0},
            {"target.has_direct_paths", 0},
            {"target.warp_size", 32},
            {"target.max_shared_bytes", shared_limit(architecture) * 1024}};
  }

  void complete(compile::Recipe& recipe, const Settings& settings) const override {
    if (!recipe.link_flags.empty())
      throw InputError("a CUDA kernel is not linked, so it takes no link_flags");
    settle_flags(recipe, settings);
    recipe.include_dirs.push_back(std::string(kEmbeddedRoot) + "/include");
    if (settings.use_nvrtc) return nvrtc::complete(recipe);
    compile::add_directories_of_variables(recipe, settings);
  }

  std::vector<KernelInfo> inspect(std::string_view binary) const override {
    return read_cubin(binary);
  }

  std::unique_ptr<compile::Toolchain> find_toolchain(const Settings& settings) const override {
    return settings.use_nvrtc ? nvrtc::find_toolchain(settings) : find_nvcc_toolchain(settings);
  }

  std::unique_ptr<Driver> open_driver(const Settings& settings, std::string_view) const override {
    return cuda::open_driver(settings);
  }
};

}  // namespace

const Backend& backend() {
  static const CudaBackend instance;
  return instance;
}

}  // namespace stoker::backends::cuda
