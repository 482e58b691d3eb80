#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <stoker/argument.hpp>

#include "runtime/settings/settings.hpp"

// Stoker's own declarations of what it uses in libascendcl.so. CANN 8.5 has all but those marked.

namespace stoker::backends::ascend {

enum class Status : int { success = 0, repeat_initialize = 100002, no_device = 207004 };

// Each name follows ACL_ERROR_.
#define STOKER_ACL_ERRORS(X)             \
  X(INVALID_PARAM, 100000)               \
  X(UNINITIALIZE, 100001)                \
  X(REPEAT_INITIALIZE, 100002)           \
  X(INVALID_FILE, 100003)                \
  X(REPEAT_FINALIZE, 100037)             \
  X(RT_PARAM_INVALID, 107000)            \
  X(RT_INVALID_DEVICEID, 107001)         \
  X(RT_CONTEXT_NULL, 107002)             \
  X(RT_STREAM_CONTEXT, 107003)           \
  X(RT_EVENT_TIMESTAMP_INVALID, 107006)  \
  X(RT_ADDR_UNALIGNED, 107008)           \
  X(RT_INVALID_HANDLE, 107017)           \
  X(RT_WAIT_TIMEOUT, 107019)             \
  X(RT_TASK_TIMEOUT, 107020)             \
  X(RT_STREAM_CAPTURED, 107027)          \
  X(RT_CAPTURE_MODE_NOT_SUPPORT, 107030) \
  X(BAD_ALLOC, 200000)                   \
  X(API_NOT_SUPPORT, 200001)             \
  X(INVALID_DEVICE, 200002)              \
  X(FEATURE_UNSUPPORTED, 200006)         \
  X(RT_FEATURE_NOT_SUPPORT, 207000)      \
  X(RT_MEMORY_ALLOCATION, 207001)        \
  X(RT_MEMORY_FREE, 207002)              \
  X(RT_NO_DEVICE, 207004)                \
  X(RT_NO_STREAM_RESOURCE, 207008)       \
  X(RT_DEVICE_OOM, 207018)               \
  X(INTERNAL_ERROR, 500000)              \
  X(FAILURE, 500001)                     \
  X(RT_FAILURE, 500003)                  \
  X(DRV_FAILURE, 500004)                 \
  X(RT_INTERNAL_ERROR, 507000)           \
  X(RT_AICORE_TIMEOUT, 507014)           \
  X(RT_AICORE_EXCEPTION, 507015)         \
  X(RT_AICPU_EXCEPTION, 507018)          \
  X(RT_KERNEL_LOOKUP, 507027)            \
  X(RT_KERNEL_DUPLICATE, 507028)         \
  X(RT_DEV_SETUP_ERROR, 507033)          \
  X(RT_VECTOR_CORE_TIMEOUT, 507034)      \
  X(RT_VECTOR_CORE_EXCEPTION, 507035)    \
  X(RT_STREAM_SYNC_TIMEOUT, 507046)      \
  X(RT_DRV_INTERNAL_ERROR, 507899)

enum class DeviceAttribute : int {
  aicpu_cores = 1,
  cube_cores = 102,
  vector_cores = 201,
  warp_size = 202,
  threads_per_core = 203,
  simt_ub_bytes = 204,
  memory_bytes = 301,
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

struct LoadOption {
  enum class Id : int { core_kind = 2, aicpu_mode = 3 };
  static constexpr std::uint32_t kVectorCore = 0x41415246;
  static constexpr std::uint32_t kAicpuFromMemory = 2;

  Id id;
  std::array<std::uint32_t, 4> value;
};

struct LoadOptions {
  LoadOption* items;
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
  X(Status, aclrtBinaryLoadFromData, const void*, std::size_t, const LoadOptions*, Handle*)   \
  X(Status, aclrtBinaryGetFunction, Handle, const char*, Handle*)                             \
  X(Status, aclrtRegisterCpuFunc, Handle, const char*, const char*, Handle*)                  \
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
  // Null before CANN 9.2. The first size is the dynamic UB.
  Status (*aclrtLaunchSIMTKernelWithHostArgs)(Handle, Dim3 grid, Dim3 block, std::size_t, Handle,
                                              LaunchAttributes*, void*, std::size_t, void*,
                                              std::size_t) = nullptr;
};

}  // namespace stoker::backends::ascend
