#include "runtime/backends/cpu/common/flavour.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <host/ascend/model/calls.h>

#include "base/embedded.hpp"
#include "runtime/backends/ascend_types.hpp"
#include "runtime/backends/cpu/ascend/c_api/ub_rewrite.hpp"
#include "runtime/backends/cpu/ascend/launch.hpp"

namespace stoker::backends::cpu {
namespace {

namespace npu = stoker::ascend;

const npu::Chip& chip_of(std::string_view target) {
  return *std::ranges::find_if(
      npu::kChips, [&](const npu::Chip& chip) { return target.ends_with(chip.target); });
}

class AscendFlavour final : public Flavour {
 public:
  std::vector<std::string> targets() const override {
    std::vector<std::string> names;
    for (const npu::Chip& chip : npu::kChips) {
      names.insert(names.begin(), fmt::format("host-{}", chip.target));  // The newest first.
    }
    return names;
  }
  templates::Dialect dialect(std::string_view /*target*/) const override {
    return {templates::Section::ascend, ascend_type};
  }
  Facts target_facts(std::string_view target) const override { return ascend_facts(target); }
  Facts device_facts(std::string_view target, unsigned /*cores*/) const override {
    const int cubes = static_cast<int>(chip_of(target).cube_cores);
    return ascend_device_facts(cubes, 2 * cubes);
  }

  unsigned traits_of(const std::vector<std::string>& flags) const override {
    unsigned traits = 0;
    for (const std::string& flag : flags) {
      if (flag.starts_with("--cce-auto-sync")) traits &= ~npu::trait::kManualSync;
      if (flag == "--cce-auto-sync=off") traits |= npu::trait::kManualSync;
      if (flag == "--cce-disable-asc-reserved-ubuf") traits |= npu::trait::kLibraryUb;
      if (flag == "--cce-disable-vf-stack-reserved-ubuf") traits |= npu::trait::kStackUb;
    }
    return traits;
  }

  // The directory goes first, since CANN's own headers may be among the others.
  void complete(compile::Recipe& recipe) const override {
    recipe.include_dirs.insert(recipe.include_dirs.begin(),
                               std::string(kEmbeddedRoot) + "/include/host/ascend");
    recipe.defines.emplace(recipe.defines.begin(), "__NPU_ARCH__",
                           std::to_string(chip_of(recipe.target).arch));
    for (std::string& flag : recipe.flags) {
      // A kernel spends its time in the model, so optimizing it would only slow the compile.
      if (flag == "-O2") flag = "-O0";
      if (flag.starts_with("-std=") && flag.find("++1") != std::string::npos) {
        flag = "-std=c++20";  // The model's headers need it.
      }
    }
  }
  std::vector<std::string> preludes() const override { return {"ascend_builtins.h"}; }
  std::vector<Reading> readings(const Preprocessor& preprocessor) const override {
    Reading reading = preprocessor.run({});
    reading.checks_reads = npu::uses_c_api(reading.text);
    if (reading.checks_reads) reading.text = npu::rewrite_ub_pointers(reading.text);
    return {reading};
  }

  LaunchConfig shape(std::string_view target, const LaunchConfig& config, const KernelInfo& kernel,
                     const stoker_host::Traits& traits) const override {
    const npu::Chip& chip = chip_of(target);
    if (config.grid.x > npu::kMaxBlocks || config.grid.y != 1 || config.grid.z != 1) {
      throw InputError(fmt::format("the grid ({}, {}, {}) is not from 1 to {} blocks along x",
                                   config.grid.x, config.grid.y, config.grid.z, npu::kMaxBlocks));
    }
    if (config.block != Dim3{} || config.cluster != Dim3{}) {
      throw InputError(
          "a launch on Ascend has no block of threads and no cluster; leave them at 1");
    }
    const bool cube_only = (traits.flavour & npu::trait::kCores) == npu::trait::kCubeCore;
    if (const unsigned limit = cube_only ? 0 : chip.dynamic_ub; config.shared_bytes > limit) {
      throw InputError(
          fmt::format("{} bytes of dynamic UB are more than the {} that {} allows for {}",
                      config.shared_bytes, limit, chip.target, kernel.symbol));
    }
    return config;
  }

  bool run(std::string_view target, Grid& grid) const override {
    npu::launch(chip_of(target), grid);
    return true;
  }
};

}  // namespace

const Flavour& ascend_flavour() {
  static const AscendFlavour instance;
  return instance;
}

}  // namespace stoker::backends::cpu
