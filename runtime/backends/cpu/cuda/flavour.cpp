#include <fmt/core.h>

#include "base/embedded.hpp"
#include "runtime/backends/cpu/common/flavour.hpp"
#include "runtime/backends/cpu/cuda/readings.hpp"
#include "runtime/backends/cuda_types.hpp"

namespace stoker::backends::cpu {
namespace {

using stoker_host::kMaxSharedBytes;
using stoker_host::kMaxThreads;

// The limits of every device since sm_80, so that a launch that runs here is not refused there.
constexpr Dim3 kMaxGrid{0x7fffffff, 65535, 65535};
constexpr Dim3 kMaxBlock{1024, 1024, 64};

// A fixed figure, so that defaults which depend on the cache size are the same on every machine.
constexpr std::int64_t kCacheBytesPerCore = 1 << 20;

void check_extent(std::string_view what, const Dim3& size, const Dim3& limit) {
  if (size.x == 0 || size.y == 0 || size.z == 0 || size.x > limit.x || size.y > limit.y ||
      size.z > limit.z) {
    throw InputError(fmt::format("the {} ({}, {}, {}) is not within (1, 1, 1) to ({}, {}, {})",
                                 what, size.x, size.y, size.z, limit.x, limit.y, limit.z));
  }
}

Dim3 cluster_of(const LaunchConfig& config, const KernelInfo& kernel) {
  const Dim3 cluster = kernel.cluster.value_or(config.cluster);
  const auto refuse = [&](std::string_view problem) {
    throw InputError(fmt::format("the cluster ({}, {}, {}) of {} {}", cluster.x, cluster.y,
                                 cluster.z, kernel.symbol, problem));
  };
  if (config.cluster != Dim3{} && config.cluster != cluster) {
    refuse("is set by __cluster_dims__, and the launch asks for another");
  }
  if (cluster.volume() == 0 || cluster.volume() > stoker_host::kMaxClusterBlocks) {
    refuse(fmt::format("must have 1 to {} blocks", stoker_host::kMaxClusterBlocks));
  }
  if (config.grid.x % cluster.x != 0 || config.grid.y % cluster.y != 0 ||
      config.grid.z % cluster.z != 0) {
    refuse("does not divide the grid");
  }
  if (config.cooperative && cluster != Dim3{}) {
    refuse("cannot be combined with a cooperative launch on the CPU");
  }
  return cluster;
}

class CudaFlavour final : public Flavour {
 public:
  std::vector<std::string> targets() const override { return {"host"}; }
  templates::Dialect dialect(std::string_view /*target*/) const override {
    return {templates::Section::cuda, cuda_type};
  }
  Facts target_facts(std::string_view /*target*/) const override {
    return {{"target.arch", 0},
            {"target.arch_specific", 0},
            {"target.has_cube", 0},
            {"target.has_direct_paths", 0},
            {"target.warp_size", stoker_host::kWarpSize},
            {"target.max_shared_bytes", kMaxSharedBytes}};
  }
  Facts device_facts(std::string_view /*target*/, unsigned cores) const override {
    return {{"device.arch", 0},
            {"device.sm_count", cores},
            {"device.max_shared_bytes", kMaxSharedBytes},
            {"device.max_threads_per_sm", kMaxThreads},
            {"device.l2_bytes", cores * kCacheBytesPerCore}};
  }

  // The model's headers go right after the source's own directory, so that they hide a CUDA
  // toolkit's headers in any later one.
  void complete(compile::Recipe& recipe) const override {
    auto& directories = recipe.include_dirs;
    directories.insert(directories.begin() + (directories.empty() ? 0 : 1),
                       std::string(kEmbeddedRoot) + "/include/host/cuda");
  }
  // nvcc implicitly includes much of the C++ library. That would treble the time of a compile, so
  // the second prelude adds it only for a source that does not compile without it.
  std::vector<std::string> preludes() const override {
    return {"cuda_runtime.h", "model/standard_library.h"};
  }
  std::vector<Reading> readings(const Preprocessor& preprocessor) const override {
    return cuda_readings(preprocessor);
  }

  LaunchConfig shape(std::string_view /*target*/, const LaunchConfig& config,
                     const KernelInfo& kernel,
                     const stoker_host::Traits& /*traits*/) const override {
    check_extent("grid", config.grid, kMaxGrid);
    check_extent("block", config.block, kMaxBlock);
    const bool bounded = kernel.max_threads != 0 && kernel.max_threads < kMaxThreads;
    if (const unsigned limit = bounded ? kernel.max_threads : kMaxThreads;
        config.block.volume() > limit) {
      throw InputError(fmt::format(
          "a block of {} threads is more than the {} that {} for {}", config.block.volume(), limit,
          bounded ? "__launch_bounds__ allows" : "a device allows", kernel.symbol));
    }
    if (std::uint64_t{config.shared_bytes} + kernel.static_shared_bytes > kMaxSharedBytes) {
      throw InputError(
          fmt::format("{} dynamic and {} static bytes of shared memory are more than a block's {}",
                      config.shared_bytes, kernel.static_shared_bytes, kMaxSharedBytes));
    }
    LaunchConfig shaped = config;
    shaped.cluster = cluster_of(config, kernel);
    return shaped;
  }
};

}  // namespace

const Flavour& cuda_flavour() {
  static const CudaFlavour instance;
  return instance;
}

}  // namespace stoker::backends::cpu
