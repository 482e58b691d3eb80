#pragma once

#include <cstdint>
#include <memory>

#include "runtime/backends/ascend/npu.hpp"
#include "runtime/backends/ascend/object.hpp"
#include "runtime/backends/driver.hpp"

namespace stoker::backends::ascend {

struct LaunchPolicy {
  std::uint16_t timeout_seconds = 0;  // 0 leaves it to ACL.
  bool blocking = false;              // Each launch waits for the device.
};

// Brings one kernel of a binary onto the thread's current device, which is `npu`. `object`
// describes that binary, and `npu` outlives the result. Throws DriverError.
std::unique_ptr<Function> load_function(const Npu& npu, Handle binary, const Object& object,
                                        const std::string& name, const LaunchPolicy& policy);

}  // namespace stoker::backends::ascend
