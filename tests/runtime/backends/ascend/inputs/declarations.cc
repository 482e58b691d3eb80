// Compiles only if Stoker's declarations agree with ACL's. These headers are CANN 9.1's, so they
// lack the SIMT launch.

#include <acl/acl.h>
#include <acl/error_codes/rt_error_codes.h>

#include "runtime/backends/ascend/api.hpp"
#include "tests/support/declarations.hpp"

using namespace stoker::backends::ascend;

#define CHECK_FUNCTION(Result, name, ...) \
  static_assert(same_call((Result (*)(__VA_ARGS__)) nullptr, &::name), #name);
STOKER_ACL_FUNCTIONS(CHECK_FUNCTION)

#define CHECK_ERROR(name, code) SAME(code, ACL_ERROR_##name);
STOKER_ACL_ERRORS(CHECK_ERROR)

SAME(Status::success, ACL_SUCCESS);
SAME(Status::repeat_initialize, ACL_ERROR_REPEAT_INITIALIZE);
SAME(Status::no_device, ACL_ERROR_RT_NO_DEVICE);
SAME(DeviceAttribute::aicpu_cores, ACL_DEV_ATTR_AICPU_CORE_NUM);
SAME(DeviceAttribute::cube_cores, ACL_DEV_ATTR_CUBE_CORE_NUM);
SAME(DeviceAttribute::vector_cores, ACL_DEV_ATTR_VECTOR_CORE_NUM);
SAME(DeviceAttribute::warp_size, ACL_DEV_ATTR_WARP_SIZE);
SAME(DeviceAttribute::threads_per_core, ACL_DEV_ATTR_MAX_THREAD_PER_VECTOR_CORE);
SAME(DeviceAttribute::simt_ub_bytes, ACL_DEV_ATTR_UBUF_PER_VECTOR_CORE);
SAME(DeviceAttribute::memory_bytes, ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE);
SAME(DeviceAttribute::l2_bytes, ACL_DEV_ATTR_L2_CACHE_SIZE);
SAME(DeviceAttribute::arch, ACL_DEV_ATTR_NPU_ARCH);
SAME(CopyKind::to_device, ACL_MEMCPY_HOST_TO_DEVICE);
SAME(CopyKind::to_host, ACL_MEMCPY_DEVICE_TO_HOST);
SAME(CopyKind::within_device, ACL_MEMCPY_DEVICE_TO_DEVICE);
SAME(EventKind::timed, ACL_EVENT_TIME_LINE);
SAME(AllocationPolicy::huge_pages_first, ACL_MEM_MALLOC_HUGE_FIRST);
SAME(CaptureMode::relaxed, ACL_MODEL_RI_CAPTURE_MODE_RELAXED);
SAME(CaptureStatus::none, ACL_MODEL_RI_CAPTURE_STATUS_NONE);
SAME(LaunchAttribute::Id::start_together, ACL_RT_LAUNCH_KERNEL_ATTR_SCHEM_MODE);
SAME(LaunchAttribute::Id::dynamic_ub_bytes, ACL_RT_LAUNCH_KERNEL_ATTR_DYN_UBUF_SIZE);
SAME(LaunchAttribute::Id::timeout_seconds, ACL_RT_LAUNCH_KERNEL_ATTR_TIMEOUT);
SAME(LoadOption::Id::core_kind, ACL_RT_BINARY_LOAD_OPT_MAGIC);
SAME(LoadOption::Id::aicpu_mode, ACL_RT_BINARY_LOAD_OPT_CPU_KERNEL_MODE);
SAME(LoadOption::kVectorCore, ACL_RT_BINARY_MAGIC_ELF_VECTOR_CORE);

SAME(sizeof(LaunchAttribute), sizeof(aclrtLaunchKernelAttr));
SAME(offsetof(LaunchAttribute, value), offsetof(aclrtLaunchKernelAttr, value));
SAME(offsetof(LaunchAttributes, count), offsetof(aclrtLaunchKernelCfg, numAttrs));
SAME(sizeof(LoadOption), sizeof(aclrtBinaryLoadOption));
SAME(offsetof(LoadOption, value), offsetof(aclrtBinaryLoadOption, value));
SAME(offsetof(LoadOptions, count), offsetof(aclrtBinaryLoadOptions, numOpt));
