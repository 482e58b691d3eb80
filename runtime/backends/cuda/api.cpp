#include "runtime/backends/cuda/api.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <stoker/error.hpp>

#include "runtime/backends/driver.hpp"

namespace stoker::backends::cuda {
namespace {

constexpr int kOldestDriver = 12000;
// Plain libcuda.so may be the toolkit's stub, which is only there to link against.
constexpr const char* kLibrary = "libcuda.so.1";
constexpr const char* kStubAdvice =
    "this is the toolkit's stub and not the driver; take its `stubs` directory out of "
    "LD_LIBRARY_PATH";

std::string advice(Status status, int version) {
  switch (status) {
    case Status::not_initialized:
      return "A process that was forked after CUDA had started cannot use CUDA";
    case Status::no_device:
      return "Check CUDA_VISIBLE_DEVICES, and that a container was given the GPUs";
    case Status::invalid_image:
    case Status::no_binary_for_gpu:
      return fmt::format(
          "The binary has to be for this device's architecture, and from a toolkit no newer than "
          "CUDA {}.x",
          version / 1000);
    case Status::launch_out_of_resources:
      return "The block needs more registers than an SM has; use fewer threads";
    case Status::cooperative_launch_too_large:
      return "All blocks of a cooperative launch have to fit on the device at once";
    default:
      return {};
  }
}

template <typename Pointer>
Pointer exported(void* library, const char* name) {
  void* address = ::dlsym(library, name);
  if (address == nullptr) throw DriverError(fmt::format("{} has no function {}", kLibrary, name));
  return reinterpret_cast<Pointer>(address);
}

int read_version(void* library) {
  int version = 0;
  const Status status = exported<Status (*)(int*)>(library, "cuDriverGetVersion")(&version);
  const int code = static_cast<int>(status);
  if (status == Status::stub_library)
    throw NoDevice(fmt::format("cannot use {}: {}", kLibrary, kStubAdvice), code);
  if (status != Status::success)
    throw DriverError(fmt::format("cannot use {}: it reports no version", kLibrary), code);
  if (version < kOldestDriver) {
    throw DriverError(fmt::format(
        "the NVIDIA driver is for CUDA {}; Stoker needs one for CUDA {} or later (release 525)",
        version_text(version), version_text(kOldestDriver)));
  }
  return version;
}

}  // namespace

Api::Api() {
  // Never closed: the driver has threads of its own, and kernels outlive a Runtime in graphs.
  void* library = ::dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw NoDevice(fmt::format("no NVIDIA driver: {}", ::dlerror()));
  version = read_version(library);

  // dlsym() would give each function's oldest signature.
  const auto get_address = exported<GetProcAddress>(library, "cuGetProcAddress_v2");
  const auto find = [&](const char* name, int since) {
    void* address = nullptr;
    if (since > version) return address;
    const Status status = get_address(name, &address, since, kLegacyStreamFunctions, nullptr);
    if (address == nullptr) {  // The driver reports success for an unknown name, and returns null.
      throw DriverError(
          fmt::format("{} (CUDA {}) has no function {}", kLibrary, version_text(version), name),
          static_cast<int>(status));
    }
    return address;
  };
#define STOKER_FIND(name, since, ...) name = reinterpret_cast<decltype(name)>(find(#name, since));
  STOKER_CUDA_FUNCTIONS(STOKER_FIND)
#undef STOKER_FIND

  check(cuInit(0), "start the CUDA driver");
}

void Api::fail(Status status, std::string_view action) const {
  const auto ask = [&](auto* function) {
    const char* text = nullptr;
    return function(status, &text) == Status::success && text != nullptr ? text : "unknown error";
  };
  const int code = static_cast<int>(status);
  const std::string next = advice(status, version);
  const std::string message =
      fmt::format("cannot {}: {} ({}): {}{}{}", action, ask(cuGetErrorName), code,
                  ask(cuGetErrorString), next.empty() ? "" : ". ", next);
  if (status == Status::no_device) throw NoDevice(message, code);
  throw DriverError(message, code);
}

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace stoker::backends::cuda
