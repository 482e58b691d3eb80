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
  switch (static_cast<int>(status)) {
#define STOKER_NAME(name, code) \
  case code:                    \
    return "ACL_ERROR_" #name;
    STOKER_ACL_ERRORS(STOKER_NAME)
#undef STOKER_NAME
    default:
      return "ACL error";
  }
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
  aclrtLaunchSIMTKernelWithHostArgs = reinterpret_cast<decltype(aclrtLaunchSIMTKernelWithHostArgs)>(
      ::dlsym(library, "aclrtLaunchSIMTKernelWithHostArgs"));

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
