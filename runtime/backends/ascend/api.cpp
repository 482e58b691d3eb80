#include "runtime/backends/ascend/api.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include "base/text.hpp"
#include "runtime/backends/ascend/toolkit.hpp"
#include "runtime/backends/driver.hpp"

namespace stoker::backends::ascend {
namespace {

constexpr const char* kLibrary = "libascendcl.so";

// ACL has no function that names a status.
std::string name_of(Status status) {
  static constexpr std::pair<int, const char*> kNames[] = {
      {100000, "INVALID_PARAM"},
      {100001, "UNINITIALIZE"},
      {100002, "REPEAT_INITIALIZE"},
      {100003, "INVALID_FILE"},
      {100037, "REPEAT_FINALIZE"},
      {107000, "RT_PARAM_INVALID"},
      {107001, "RT_INVALID_DEVICEID"},
      {107002, "RT_CONTEXT_NULL"},
      {107003, "RT_STREAM_CONTEXT"},
      {107006, "RT_EVENT_TIMESTAMP_INVALID"},
      {107008, "RT_ADDR_UNALIGNED"},
      {107017, "RT_INVALID_HANDLE"},
      {107019, "RT_WAIT_TIMEOUT"},
      {107020, "RT_TASK_TIMEOUT"},
      {107027, "RT_STREAM_CAPTURED"},
      {107030, "RT_CAPTURE_MODE_NOT_SUPPORT"},
      {200000, "BAD_ALLOC"},
      {200001, "API_NOT_SUPPORT"},
      {200002, "INVALID_DEVICE"},
      {200006, "FEATURE_UNSUPPORTED"},
      {207000, "RT_FEATURE_NOT_SUPPORT"},
      {207001, "RT_MEMORY_ALLOCATION"},
      {207002, "RT_MEMORY_FREE"},
      {207004, "RT_NO_DEVICE"},
      {207008, "RT_NO_STREAM_RESOURCE"},
      {207018, "RT_DEVICE_OOM"},
      {500000, "INTERNAL_ERROR"},
      {500001, "FAILURE"},
      {500003, "RT_FAILURE"},
      {500004, "DRV_FAILURE"},
      {507000, "RT_INTERNAL_ERROR"},
      {507014, "RT_AICORE_TIMEOUT"},
      {507015, "RT_AICORE_EXCEPTION"},
      {507018, "RT_AICPU_EXCEPTION"},
      {507027, "RT_KERNEL_LOOKUP"},
      {507028, "RT_KERNEL_DUPLICATE"},
      {507033, "RT_DEV_SETUP_ERROR"},
      {507034, "RT_VECTOR_CORE_TIMEOUT"},
      {507035, "RT_VECTOR_CORE_EXCEPTION"},
      {507046, "RT_STREAM_SYNC_TIMEOUT"},
      {507899, "RT_DRV_INTERNAL_ERROR"},
  };
  for (const auto& [code, name] : kNames) {
    if (code == static_cast<int>(status)) return fmt::format("ACL_ERROR_{}", name);
  }
  return "ACL error";
}

// Try the bare name first, to get the copy that the host program may have loaded. Never closed.
void* open_library(const Settings& settings) {
  if (void* library = ::dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL)) return library;
  std::string problem = ::dlerror();
  for (const fs::path& root : possible_roots(settings)) {
    const fs::path file = root / "lib64" / kLibrary;
    std::error_code ignored;
    if (!fs::exists(file, ignored)) continue;
    if (void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    problem = ::dlerror();
    break;
  }
  throw NoDevice(fmt::format(
      "no Ascend runtime: {}. CANN's set_env.sh sets ASCEND_HOME_PATH and LD_LIBRARY_PATH",
      problem));
}

}  // namespace

Api::Api(const Settings& settings) {
  void* library = open_library(settings);
  const auto find = [&](const char* name) {
    if (void* address = ::dlsym(library, name)) return address;
    throw DriverError(
        fmt::format("{} has no function {}; Stoker needs CANN 8.5 or later", kLibrary, name));
  };
#define STOKER_FIND(Result, name, ...) name = reinterpret_cast<decltype(name)>(find(#name));
  STOKER_ACL_FUNCTIONS(STOKER_FIND)
#undef STOKER_FIND

  // There is no aclFinalize() to match: the host may still be using ACL.
  const Status status = aclInit(nullptr);
  if (status != Status::repeat_initialize) check(status, "start ACL");
  worked(status);
}

void Api::fail(Status status, std::string_view action) const {
  const char* recent = aclGetRecentErrMsg();
  const std::string_view message = trim(recent != nullptr ? recent : "");
  const int code = static_cast<int>(status);
  const std::string text = fmt::format("cannot {}: {} ({}){}{}", action, name_of(status), code,
                                       message.empty() ? "" : ": ", message);
  if (status == Status::no_device) throw NoDevice(text, code);
  throw DriverError(text, code);
}

std::string Api::version() const {
  std::int32_t major = 0;
  std::int32_t minor = 0;
  std::int32_t patch = 0;
  check(aclrtGetVersion(&major, &minor, &patch), "read ACL's version");
  std::string text = fmt::format("ACL {}.{}", major, minor);
  for (auto [package, label] :
       {std::pair<std::string, const char*>{"runtime", "CANN"}, {"driver", "driver"}}) {
    std::array<char, 128> version{};
    if (worked(aclsysGetVersionStr(package.data(), version.data()))) {
      text += fmt::format(", {} {}", label, version.data());
    }
  }
  return text;
}

}  // namespace stoker::backends::ascend
