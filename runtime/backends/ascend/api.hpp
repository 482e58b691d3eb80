#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/settings/settings.hpp"

// Stoker's own declarations of what it uses in libascendcl.so, all of which CANN 8.5 has.

namespace stoker::backends::ascend {

enum class Status : int { success = 0, repeat_initialize = 100002, no_device = 207004 };

enum class DeviceAttribute : int {
  cube_cores = 102,
  vector_cores = 201,
  l2_bytes = 302,
  arch = 601,  // From CANN 9.1 on.
};

enum class CopyKind : int { to_device = 1, to_host = 2, within_device = 3 };
enum class EventKind : std::uint32_t { timed = 8 };
enum class AllocationPolicy : int { huge_pages_first = 0 };
enum class CaptureMode : int { relaxed = 2 };
enum class CaptureStatus : int { none = 0 };

struct LaunchAttribute {
  enum class Id : int { start_together = 1, dynamic_ub_bytes = 2, timeout_seconds = 7 };

  Id id;
  // ACL reads the first 1, 2 or 4 bytes, which on a little-endian host hold the first word's value.
  std::array<std::uint32_t, 4> value;
};

struct LaunchAttributes {
  LaunchAttribute* items;
  std::size_t count;
};

using Handle = void*;  // A context, binary, function, stream or event.

// Result, name, parameters.
#define STOKER_ACL_FUNCTIONS(X)                                                               \
  X(Status, aclInit, const char*)                                                             \
  X(const char*, aclGetRecentErrMsg, void)                                                    \
  X(const char*, aclrtGetSocName, void)                                                       \
  X(Status, aclrtGetVersion, std::int32_t*, std::int32_t*, std::int32_t*)                     \
  X(Status, aclsysGetVersionStr, char*, char*)                                                \
  X(Status, aclrtGetDeviceCount, std::uint32_t*)                                              \
  X(Status, aclrtGetDeviceInfo, std::uint32_t, DeviceAttribute, std::int64_t*)                \
  X(Status, aclrtGetDevice, std::int32_t*)                                                    \
  X(Status, aclrtSetDevice, std::int32_t)                                                     \
  X(Status, aclrtGetCurrentContext, Handle*)                                                  \
  X(Status, aclrtSetCurrentContext, Handle)                                                   \
  X(Status, aclmdlRICaptureGetInfo, Handle, CaptureStatus*, Handle*)                          \
  X(Status, aclmdlRICaptureThreadExchangeMode, CaptureMode*)                                  \
  X(Status, aclrtBinaryLoadFromData, const void*, std::size_t, const void*, Handle*)          \
  X(Status, aclrtBinaryGetFunction, Handle, const char*, Handle*)                             \
  X(Status, aclrtGetHardwareSyncAddr, void**)                                                 \
  X(Status, aclrtLaunchKernelWithHostArgs, Handle, std::uint32_t, Handle, LaunchAttributes*,  \
    void*, std::size_t, void*, std::size_t)                                                   \
  X(Status, aclrtMalloc, void**, std::size_t, AllocationPolicy)                               \
  X(Status, aclrtFree, void*)                                                                 \
  X(Status, aclrtMemcpy, void*, std::size_t, const void*, std::size_t, CopyKind)              \
  X(Status, aclrtMemcpyAsync, void*, std::size_t, const void*, std::size_t, CopyKind, Handle) \
  X(Status, aclrtMemsetAsync, void*, std::size_t, std::int32_t, std::size_t, Handle)          \
  X(Status, aclrtCreateEventWithFlag, Handle*, EventKind)                                     \
  X(Status, aclrtRecordEvent, Handle, Handle)                                                 \
  X(Status, aclrtEventElapsedTime, float*, Handle, Handle)                                    \
  X(Status, aclrtDestroyEvent, Handle)                                                        \
  X(Status, aclrtSynchronizeStream, Handle)                                                   \
  X(Status, aclrtSynchronizeDevice, void)

struct Api {
  // Opens the library, and initializes ACL unless the host program has. Throws DriverError.
  explicit Api(const Settings& settings);

  // `action` completes "cannot ...".
  void check(Status status, std::string_view action) const {
    if (status != Status::success) fail(status, action);
  }
  // Throws a DriverError with the status, its name and ACL's recent message.
  [[noreturn]] void fail(Status status, std::string_view action) const;
  // For a call that may fail: its message would otherwise be blamed on the next failure.
  bool worked(Status status) const {
    if (status != Status::success) aclGetRecentErrMsg();
    return status == Status::success;
  }

  // "ACL 1.17, CANN 9.2.0, driver 25.5.0"
  std::string version() const;

#define STOKER_DECLARE(Result, name, ...) Result (*name)(__VA_ARGS__) = nullptr;
  STOKER_ACL_FUNCTIONS(STOKER_DECLARE)
#undef STOKER_DECLARE
};

}  // namespace stoker::backends::ascend
