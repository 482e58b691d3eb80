#include "runtime/backends/ascend/npu.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "runtime/backends/ascend_types.hpp"

namespace stoker::backends::ascend {
namespace {

// For a CANN too old to report it. Plain "Ascend910B" is a first-generation 910.
int arch_of_soc(std::string_view name) {
  constexpr std::string_view kA2 = "Ascend910B";
  if (name.starts_with(kA2) && name.size() > kA2.size() && is_digit(name[kA2.size()])) return 2201;
  if (name.starts_with("Ascend910_93")) return 2201;
  return name.starts_with("Ascend950") ? 3510 : 0;
}

std::string supported_chips() {
  std::vector<std::string> chips;
  for (const auto& chip : stoker::ascend::kChips) {
    chips.push_back(fmt::format("{} ({})", chip.target, chip.product));
  }
  return join(chips, ", ");
}

}  // namespace

Npu::Npu(const Api& api, int ordinal) : api_(api), ordinal_(ordinal) {
  const char* soc = api_.aclrtGetSocName();  // ACL has one name for all devices.
  name_ = soc != nullptr ? soc : "Ascend NPU";
  std::int64_t arch = 0;
  if (!api_.worked(api_.aclrtGetDeviceInfo(ordinal, DeviceAttribute::arch, &arch))) {
    arch = arch_of_soc(name_);
  }
  chip_ = stoker::ascend::find_chip(static_cast<int>(arch));
  if (chip_ == nullptr) {
    throw DriverError(
        fmt::format("{} is not supported; Stoker runs on {}", label(), supported_chips()));
  }
  cube_cores_ = attribute(DeviceAttribute::cube_cores);
  vector_cores_ = attribute(DeviceAttribute::vector_cores);
}

std::int64_t Npu::attribute(DeviceAttribute attribute) const {
  std::int64_t value = 0;
  api_.check(api_.aclrtGetDeviceInfo(ordinal_, attribute, &value), "read a device's properties");
  return value;
}

std::string Npu::label() const { return fmt::format("device {} ({})", ordinal_, name_); }

DeviceInfo Npu::describe() const {
  Facts facts = ascend_device_facts(static_cast<int>(cube_cores_), static_cast<int>(vector_cores_));
  facts["device.arch"] = chip_->arch;
  using enum DeviceAttribute;
  // A fact that this release of CANN does not report stays unset.
  for (const auto& [fact, id] : {std::pair{"device.l2_bytes", l2_bytes},
                                 {"device.memory_bytes", memory_bytes},
                                 {"device.aicpu_cores", aicpu_cores},
                                 {"device.warp_size", warp_size},
                                 {"device.max_threads_per_core", threads_per_core},
                                 {"device.simt_ub_bytes", simt_ub_bytes}}) {
    std::int64_t value = 0;
    if (api_.worked(api_.aclrtGetDeviceInfo(ordinal_, id, &value))) facts[fact] = value;
  }
  return {.ordinal = ordinal_, .name = name_, .target = chip_->target, .facts = facts};
}

// aclrtSetDevice() takes a reference to the device each time, so it is called only at first. The
// reference is never given back: loaded kernels and captured graphs depend on it.
void Npu::enter_default_context() const {
  if (Handle context = default_context_.load()) {
    return api_.check(api_.aclrtSetCurrentContext(context), "switch the thread's ACL context");
  }
  Handle context = nullptr;
  api_.check(api_.aclrtSetDevice(ordinal_), "open " + label());
  api_.check(api_.aclrtGetCurrentContext(&context), "read the thread's ACL context");
  default_context_ = context;
}

Npu::Scope::Scope(const Npu& npu, Context context) : api_(npu.api_) {
  if (context == Context::any && npu.is_current()) return;
  if (!api_.worked(api_.aclrtGetCurrentContext(&previous_))) previous_ = nullptr;
  npu.enter_default_context();
}

Npu::Scope::~Scope() {
  if (previous_ != nullptr) api_.aclrtSetCurrentContext(previous_);
}

}  // namespace stoker::backends::ascend
