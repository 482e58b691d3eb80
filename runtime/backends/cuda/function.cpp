#include "runtime/backends/cuda/function.hpp"

#include <fmt/core.h>

#include <bit>
#include <optional>
#include <utility>

namespace stoker::backends::cuda {
namespace {

std::string text_of(const Dim3& d) { return fmt::format("({}, {}, {})", d.x, d.y, d.z); }

bool fits(const Dim3& size, const Dim3& limit) {
  return size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
}

// The copy engine converts nothing, so every dtype of one byte is u8 to it.
MapElement map_element(DType dtype) {
  switch (dtype) {
    case DType::f32:
      return MapElement::f32;
    case DType::f16:
      return MapElement::f16;
    case DType::bf16:
      return MapElement::bf16;
    case DType::i32:
      return MapElement::i32;
    case DType::u32:
      return MapElement::u32;
    case DType::i64:
      return MapElement::i64;
    case DType::u64:
      return MapElement::u64;
    default:
      return MapElement::u8;
  }
}

class CudaFunction final : public Function {
 public:
  CudaFunction(const Gpu& gpu, Handle library, const KernelInfo& info)
      : gpu_(gpu),
        symbol_(info.symbol),
        fixed_cluster_(info.cluster),
        has_clusters_(gpu.attribute(DeviceAttribute::cluster_launch) != 0),
        arch_(gpu.arch()) {
    const Api& api = gpu_.api();
    const std::string action = fmt::format("load {} on {}", symbol_, gpu_.label());
    api.check(api.cuLibraryGetKernel(&kernel_, library, symbol_.c_str()), action);

    // Loading is lazy by default, and would otherwise be left to the first launch.
    Handle function = nullptr;
    api.check(api.cuKernelGetFunction(&function, kernel_), action);
    if (api.cuFuncLoad != nullptr) api.check(api.cuFuncLoad(function), action);

    const auto get = [&](KernelAttribute attribute) {
      int value = 0;
      api.check(api.cuKernelGetAttribute(&value, attribute, kernel_, gpu_.handle()), action);
      return value;
    };
    const auto set = [&](KernelAttribute attribute, int value) {
      api.check(api.cuKernelSetAttribute(attribute, value, kernel_, gpu_.handle()), action);
    };
    // Both attributes are upper limits. At the device's maximum, no launch has to set them again.
    max_threads_ = get(KernelAttribute::max_threads);
    static_shared_bytes_ = get(KernelAttribute::static_shared_bytes);
    max_dynamic_bytes_ =
        gpu_.attribute(DeviceAttribute::max_shared_bytes_opt_in) - static_shared_bytes_;
    set(KernelAttribute::max_dynamic_shared_bytes, max_dynamic_bytes_);
    if (has_clusters_) set(KernelAttribute::non_portable_cluster_allowed, 1);
  }

  void launch(const LaunchConfig& config, const void* const* pointers,
              std::span<const std::uint32_t> /*sizes*/, const CallMemory* /*call*/) const override {
    std::array<LaunchAttribute, 3> attributes;
    std::uint32_t count = 0;
    if (config.cluster != Dim3{}) {
      if (!has_clusters_ || (fixed_cluster_ && *fixed_cluster_ != config.cluster)) {
        check_shape(config);
      }
      const auto [x, y, z] = config.cluster;
      if (!fixed_cluster_) attributes[count++] = {LaunchAttribute::Id::cluster, {x, y, z}};
    }
    if (config.cooperative) attributes[count++] = {LaunchAttribute::Id::cooperative, {1}};
    // An older device runs a dependent launch as an ordinary one, which is always correct.
    if (config.dependent && arch_ >= 90) {
      attributes[count++] = {LaunchAttribute::Id::dependent, {1}};
    }
    const LaunchDescription description = {config.grid,   config.block,      config.shared_bytes,
                                           config.stream, attributes.data(), count};

    // The driver places each parameter itself: its offsets are not those of a C struct.
    void** parameters = const_cast<void**>(pointers);
    const Status status = gpu_.is_current() ? submit(description, parameters)
                                            : switch_and_submit(description, parameters);
    if (status != Status::success) [[unlikely]] {
      fail(status, config);
    }
  }

  void encode_map(const templates::TensorMapShape& shape, std::uint64_t address,
                  templates::TensorMap& map) const override {
    if (arch_ < 90) return Function::encode_map(shape, address, map);
    map = {};
    if (shape.rank == 0) return;
    constexpr std::array<std::uint32_t, templates::TensorMapShape::kMaxRank> kSteps = {1, 1, 1, 1,
                                                                                       1};
    const Gpu::Scope scope(gpu_);
    // The driver numbers the swizzles of 32, 64 and 128 bytes from 1. The zeros ask for no
    // interleaving, and for zeros past the tensor's edges.
    const Status status = gpu_.api().cuTensorMapEncodeTiled(
        &map, map_element(static_cast<DType>(shape.dtype)), shape.rank,
        std::bit_cast<void*>(address), shape.sizes.data(), &shape.strides[1], shape.box.data(),
        kSteps.data(), 0, static_cast<int>(std::bit_width(shape.swizzle_bytes / 32)),
        kMapPromotes256Bytes, 0);
    if (status != Status::success) gpu_.api().fail(status, "make a tensor map for " + symbol_);
  }

 private:
  Status submit(const LaunchDescription& description, void** parameters) const {
    return gpu_.api().cuLaunchKernelEx(&description, kernel_, parameters, nullptr);
  }

  [[gnu::noinline]] Status switch_and_submit(const LaunchDescription& description,
                                             void** parameters) const {
    const Gpu::Scope scope(gpu_);
    return submit(description, parameters);
  }

  // The driver checks the shape anyway, but says only "invalid argument". So Stoker looks at it
  // after a refusal, and a good launch pays nothing.
  [[noreturn, gnu::cold, gnu::noinline]] void fail(Status status,
                                                   const LaunchConfig& config) const {
    check_shape(config);
    gpu_.api().fail(status, fmt::format("launch {} on {} with grid {} and block {}", symbol_,
                                        gpu_.label(), text_of(config.grid), text_of(config.block)));
  }

  [[gnu::cold]] void check_shape(const LaunchConfig& config) const {
    const std::string problem = shape_problem(config);
    if (problem.empty()) return;
    throw InputError(fmt::format("cannot launch {} on {}: {}", symbol_, gpu_.label(), problem));
  }

  std::string shape_problem(const LaunchConfig& config) const {
    using enum DeviceAttribute;
    const auto limit = [&](auto... axes) {
      return Dim3{static_cast<std::uint32_t>(gpu_.attribute(axes))...};
    };
    const Dim3 max_grid = limit(max_grid_x, max_grid_y, max_grid_z);
    const Dim3 max_block = limit(max_block_x, max_block_y, max_block_z);
    if (!fits(config.grid, max_grid)) {
      return fmt::format("grid {} exceeds {}", text_of(config.grid), text_of(max_grid));
    }
    if (!fits(config.block, max_block)) {
      return fmt::format("block {} exceeds {}", text_of(config.block), text_of(max_block));
    }
    if (config.block.volume() == 0 || std::cmp_greater(config.block.volume(), max_threads_)) {
      return fmt::format("block {} has {} threads, and this kernel takes 1 to {}",
                         text_of(config.block), config.block.volume(), max_threads_);
    }
    if (std::cmp_greater(config.shared_bytes, max_dynamic_bytes_)) {
      return fmt::format(
          "{} bytes of dynamic shared memory were asked for, and {} are left beside the kernel's "
          "{} static bytes",
          config.shared_bytes, max_dynamic_bytes_, static_shared_bytes_);
    }
    return cluster_problem(config.grid, config.cluster);
  }

  std::string cluster_problem(const Dim3& grid, const Dim3& asked) const {
    const Dim3 cluster = fixed_cluster_.value_or(asked);
    if (asked != Dim3{} && asked != cluster) {
      return fmt::format("cluster {} differs from the kernel's __cluster_dims__ {}", text_of(asked),
                         text_of(cluster));
    }
    if (cluster != Dim3{} && !has_clusters_) return "clusters need sm_90 or later";
    if (cluster.volume() == 0 || grid.x % cluster.x != 0 || grid.y % cluster.y != 0 ||
        grid.z % cluster.z != 0) {
      return fmt::format("cluster {} does not divide grid {}", text_of(cluster), text_of(grid));
    }
    return {};
  }

  const Gpu& gpu_;
  Handle kernel_ =
      nullptr;  // It is not tied to a context, so it works in every context of the device.
  std::string symbol_;
  std::optional<Dim3> fixed_cluster_;
  bool has_clusters_;
  int arch_;
  int max_threads_ = 0;
  int static_shared_bytes_ = 0;
  int max_dynamic_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Function> load_function(const Gpu& gpu, Handle library, const KernelInfo& kernel) {
  return std::make_unique<CudaFunction>(gpu, library, kernel);
}

}  // namespace stoker::backends::cuda
