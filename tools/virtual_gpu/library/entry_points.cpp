// The functions of functions.txt, and the calls that find a function by its name.

#include <dlfcn.h>

#include "tools/virtual_gpu/library/common.hpp"

namespace stoker::virtual_gpu {
namespace {

// Returns the library's own status for "not supported".
int unreviewed(std::string_view name) {
  report_gap(std::string(name) + " is not provided, and fails");
  if (name.starts_with("nvml")) return 3;
  if (name.starts_with("nccl")) return 5;
  return name.starts_with("cublas") ? 15 : kNotSupported;
}

// The versions of a function differ in later parameters, so the newest serves for all.
void* newest_version(const char* name) {
  static void* const library = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  for (const char* suffix : {"_v4", "_v3", "_v2", ""}) {
    if (void* function = ::dlsym(library, (std::string(name) + suffix).c_str())) return function;
  }
  return nullptr;
}

}  // namespace

extern "C" {

#define SUCCEEDS(name) \
  int name() { return kSuccess; }
#define GIVES_A_HANDLE(name) \
  int name(Handle* handle) { return give(handle, new_handle()); }
#define UNREVIEWED(name) \
  int name() { return unreviewed(#name); }
#include "functions.inc"

// Bindings look up every function that they know, so a name that is missing is no gap yet.
Status cuGetProcAddress(const char* name, void** function) {
  *function = newest_version(name);
  return kSuccess;
}

Status cuGetProcAddress_v2(const char* name, void** function, int version,
                           unsigned long long /*flags*/, int* found) {
  // The newest form of this one would write through an argument that the caller does not pass.
  const bool is_older = std::string_view(name) == "cuStreamGetCaptureInfo" && version == 11030;
  cuGetProcAddress(is_older ? "cuStreamGetCaptureInfo_v2" : name, function);
  return give(found, *function == nullptr);
}

Status cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                               int* found) {
  return cuGetProcAddress_v2(name, function, 0, flags, found);
}

// The driver's private interface, which only NVIDIA's own libraries use.
Status cuGetExportTable() {
  Dl_info caller{.dli_fname = "a library"};
  ::dladdr(__builtin_return_address(0), &caller);
  const std::string path = caller.dli_fname;
  report_gap(path.substr(path.rfind('/') + 1) +
             " has a CUDA runtime of its own linked in, whose calls fail");
  return kNotSupported;
}

const char* cudaGetErrorString(int status) {
  if (status == kSuccess) return "no error";
  if (status == kOutOfMemory) return "out of memory";
  if (status == kNotSupported) return "operation not supported by Stoker's virtual GPU";
  return "Stoker's virtual GPU refused an argument";
}

Status cuGetErrorString(int status, const char** text) {
  return give(text, cudaGetErrorString(status));
}

}  // extern "C"
}  // namespace stoker::virtual_gpu
