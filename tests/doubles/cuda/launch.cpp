#include "tests/doubles/cuda/state.hpp"

namespace stoker::doubles::cuda {

struct LaunchRequest {
  struct Attribute {
    std::int32_t id;
    char padding[4];
    Extent value;
    char rest[52];
  };

  Extent grid;
  Extent block;
  std::uint32_t shared_bytes;
  void* stream;
  const Attribute* attributes;
  std::uint32_t attribute_count;
};

namespace {

struct Modes {
  std::optional<Extent> cluster;
  bool cooperative = false;
  bool dependent = false;
};

std::uint64_t volume(const Extent& extent) {
  return std::uint64_t{extent[0]} * extent[1] * extent[2];
}

int read_modes(const LaunchRequest& request, Modes& modes) {
  if (request.attribute_count != 0 && request.attributes == nullptr) return kInvalidValue;
  for (std::uint32_t i = 0; i < request.attribute_count; ++i) {
    const LaunchRequest::Attribute& attribute = request.attributes[i];
    if (attribute.id == 2) {
      modes.cooperative = attribute.value[0] != 0;
    } else if (attribute.id == 4) {
      modes.cluster = attribute.value;
    } else if (attribute.id == 6) {
      modes.dependent = attribute.value[0] != 0;
    } else {
      return kInvalidValue;
    }
  }
  return kSuccess;
}

int check_cluster(const LaunchRequest& request, const Extent& cluster, bool non_portable) {
  for (int axis = 0; axis < 3; ++axis) {
    if (cluster[axis] == 0 || request.grid[axis] % cluster[axis] != 0) return kInvalidClusterSize;
  }
  return volume(cluster) <= (non_portable ? 16U : 8U) ? kSuccess : kInvalidClusterSize;
}

std::uint64_t resident_blocks(const LaunchRequest& request, const KernelImage& kernel,
                              const Device& device) {
  const std::uint64_t threads = (volume(request.block) + 31) / 32 * 32;
  const std::uint64_t shared = kernel.shared_bytes + request.shared_bytes + 1024;
  return device.sm_count * std::min({std::uint64_t{32}, device.threads_per_sm / threads,
                                     65536 / (threads * std::max(kernel.registers, 1U)),
                                     (device.shared_bytes + 1024) / shared});
}

int check_shape(const LaunchRequest& request, Modes& modes, const KernelImage& kernel,
                const Kernel::Attributes& granted, const Device& device) {
  for (int axis = 0; axis < 3; ++axis) {
    if (request.grid[axis] == 0 || request.grid[axis] > kMaxGrid[axis]) return kInvalidValue;
    if (request.block[axis] == 0 || request.block[axis] > kMaxBlock[axis]) return kInvalidValue;
  }
  if (volume(request.block) > 1024) return kInvalidValue;
  if (volume(request.block) > kernel.max_threads) return kOutOfResources;
  if (request.shared_bytes > granted.max_dynamic_bytes) return kInvalidValue;
  if ((modes.cluster || modes.dependent) && device.arch < 90) return kNotSupported;
  if (kernel.cluster) {
    if (modes.cluster && modes.cluster != kernel.cluster) return kInvalidClusterSize;
    modes.cluster = kernel.cluster;
  }
  if (modes.cooperative && volume(request.grid) > resident_blocks(request, kernel, device)) {
    return kCooperativeTooLarge;
  }
  return modes.cluster ? check_cluster(request, *modes.cluster, granted.non_portable_cluster)
                       : kSuccess;
}

}  // namespace

int cuLaunchKernelEx(const LaunchRequest* request, void* handle, void** parameters, void** extra) {
  return guarded(__func__, [&](State& s) -> int {
    if (request == nullptr || extra != nullptr) return kInvalidValue;
    Context* context = nullptr;
    if (const int status = s.enter_stream(request->stream, context)) return status;

    Kernel* kernel = find_handle(s.kernels, handle);
    if (kernel == nullptr) {  // A function serves only its own context.
      const Function* function = find_handle(s.functions, handle);
      if (function == nullptr || function->context != context) return kInvalidHandle;
      kernel = function->kernel;
    }
    const Device& device = s.devices[context->device];
    if (!kernel->library->runs_on(device.arch)) return kNoBinaryForGpu;

    const KernelImage& image = *kernel->image;
    Modes modes;
    if (const int status = read_modes(*request, modes)) return status;
    if (const int status =
            check_shape(*request, modes, image, kernel->on_device[context->device], device)) {
      return status;
    }
    for (const auto& [ordinal, size] : image.parameter_sizes) {
      if (parameters == nullptr || parameters[ordinal] == nullptr) return kInvalidValue;
    }
    if (!std::exchange(s.function_in(context, kernel).loaded, true)) s.note("load at launch");

    const int fault = s.accept(
        [&] {
          Launch launch{.device = context->device,
                        .context = context,
                        .stream = request->stream,
                        .symbol = image.name,
                        .grid = request->grid,
                        .block = request->block,
                        .cluster = modes.cluster.value_or(Extent{1, 1, 1}),
                        .shared_bytes = request->shared_bytes,
                        .cooperative = modes.cooperative,
                        .dependent = modes.dependent};
          for (const auto& [ordinal, size] : image.parameter_sizes) {
            launch.arguments.emplace_back(static_cast<const char*>(parameters[ordinal]), size);
          }
          return launch;
        },
        kIllegalAddress);
    if (fault != 0) context->fault = fault;
    return kSuccess;
  });
}

}  // namespace stoker::doubles::cuda
