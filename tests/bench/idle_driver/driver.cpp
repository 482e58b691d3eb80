// A libcuda.so.1 that does nothing, so that a benchmark measures Stoker alone. It has one H100,
// which is always current. Unlike the tests' stand-in, it takes no lock and checks nothing.

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "runtime/backends/cuda/api.hpp"

namespace stoker::backends::cuda {
namespace {

template <typename... Args>
Status succeed(Args...) {
  return Status::success;
}

// For a function whose first parameter is its result.
template <typename Result, Result kValue, typename... Args>
Status answer(Result* result, Args...) {
  *result = kValue;
  return Status::success;
}

Status device_name(char* name, int size, DeviceHandle) {
  std::snprintf(name, size, "Idle H100");
  return Status::success;
}

int value_of(DeviceAttribute attribute) {
  using enum DeviceAttribute;
  switch (attribute) {
    case major:
      return 9;
    case minor:
      return 0;
    case sm_count:
      return 132;
    case l2_bytes:
      return 50 << 20;
    case max_threads_per_sm:
      return 2048;
    case max_shared_bytes_opt_in:
      return 227 << 10;
    default:  // The limits of a launch, which are read only to explain a refusal, and flags.
      return 1;
  }
}

Status device_attribute(int* value, DeviceAttribute attribute, DeviceHandle) {
  *value = value_of(attribute);
  return Status::success;
}

Status kernel_attribute(int* value, KernelAttribute attribute, Handle, DeviceHandle) {
  *value = attribute == KernelAttribute::max_threads ? 1024 : 0;
  return Status::success;
}

// Stoker never looks behind a handle, but takes a null one for none.
template <typename... Args>
Status make_handle(Handle* handle, Args...) {
  static char object;
  *handle = &object;
  return Status::success;
}

struct Functions {
#define STOKER_IDLE(name, since, ...) Status (*name)(__VA_ARGS__) = succeed;
  STOKER_CUDA_FUNCTIONS(STOKER_IDLE)
#undef STOKER_IDLE

  Functions() {
    cuDeviceGetCount = answer<int, 1>;
    cuDeviceGet = answer<DeviceHandle, 0>;
    cuCtxGetDevice = answer<DeviceHandle, 0>;
    cuDeviceGetName = device_name;
    cuDeviceGetAttribute = device_attribute;
    cuKernelGetAttribute = kernel_attribute;
    cuLibraryLoadData = make_handle;
    cuLibraryGetKernel = make_handle;
    cuKernelGetFunction = make_handle;
  }
};

}  // namespace

extern "C" Status cuDriverGetVersion(int* version) { return answer<int, 13000>(version); }

extern "C" Status cuGetProcAddress_v2(const char* wanted, void** address, int, std::uint64_t,
                                      int*) {
  const Functions functions;
  *address = nullptr;
#define STOKER_FIND(name, ...) \
  if (std::string_view(wanted) == #name) *address = reinterpret_cast<void*>(functions.name);
  STOKER_CUDA_FUNCTIONS(STOKER_FIND)
#undef STOKER_FIND
  return Status::success;
}

// DeepJIT finds these by name. It loads from a file, which a driver has to read.
extern "C" {

Status cuLibraryLoadFromFile(Handle* library, const char* file) {
  static char bytes[1 << 16];
  std::FILE* const stream = std::fopen(file, "rb");
  if (stream == nullptr) std::abort();
  while (std::fread(bytes, 1, sizeof(bytes), stream) == sizeof(bytes)) continue;
  std::fclose(stream);
  return make_handle(library);
}
Status cuLibraryGetKernelCount(unsigned* count) { return answer<unsigned, 1>(count); }
Status cuLibraryEnumerateKernels(Handle* kernel) { return make_handle(kernel); }
Status cuKernelGetFunction(Handle* function) { return make_handle(function); }
Status cuFuncSetAttribute() { return Status::success; }
Status cuLaunchKernelEx() { return Status::success; }
Status cuLibraryUnload() { return Status::success; }
}

}  // namespace stoker::backends::cuda
