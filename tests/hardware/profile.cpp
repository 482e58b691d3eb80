#include "tests/hardware/profile.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include <stoker/error.hpp>

#include "runtime/backends/cuda/gpu.hpp"

namespace stoker::hardware {
namespace {

namespace cuda = backends::cuda;

// Well past the last one of CUDA 13. The driver refuses those that it does not know.
constexpr int kLastAttribute = 255;

// CUmemAllocationProp, for pinned memory on a device.
struct AllocationProperties {
  int type = 1;
  int handle_types = 0;
  int location_type = 1;
  int device = 0;
  void* windows_only = nullptr;
  std::uint64_t flags = 0;
};

// Calls a function that Stoker itself does not use, by its exported name.
template <typename... Args>
void ask_driver(const cuda::Api& api, const char* name, Args... args) {
  void* const function = ::dlsym(::dlopen("libcuda.so.1", RTLD_NOW), name);
  if (function == nullptr) throw DriverError(fmt::format("libcuda.so.1 has no function {}", name));
  api.check(reinterpret_cast<cuda::Status (*)(Args...)>(function)(args...),
            fmt::format("call {}", name));
}

}  // namespace

std::string read_profile() {
  const cuda::Api api;
  const cuda::Gpu gpu(api, 0);
  const cuda::Gpu::Scope scope(gpu);

  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  ask_driver(api, "cuMemGetInfo_v2", &free_bytes, &total_bytes);
  int least = 0;
  int greatest = 0;
  ask_driver(api, "cuCtxGetStreamPriorityRange", &least, &greatest);
  const auto granularity = [&](int option) {
    const AllocationProperties properties{.device = gpu.handle()};
    std::size_t bytes = 0;
    ask_driver(api, "cuMemGetAllocationGranularity", &bytes, &properties, option);
    return bytes;
  };

  nlohmann::ordered_json profile = {
      {"format", 1},
      {"source", "card"},
      {"name", gpu.describe().name},
      {"driver_version", api.version},
      {"total_bytes", total_bytes},
      {"free_bytes", free_bytes},
      {"stream_priorities", {{"least", least}, {"greatest", greatest}}},
      {"allocation_granularity", {{"minimum", granularity(0)}, {"recommended", granularity(1)}}}};
  for (int attribute = 1; attribute <= kLastAttribute; ++attribute) {
    int value = 0;
    if (api.cuDeviceGetAttribute(&value, static_cast<cuda::DeviceAttribute>(attribute),
                                 gpu.handle()) == cuda::Status::success) {
      profile["attributes"][std::to_string(attribute)] = value;
    }
  }
  return profile.dump(2) + "\n";
}

}  // namespace stoker::hardware
