#pragma once

// What the opaque handles are. A Kernel and a Device are one pointer each, so their handles are
// those pointers and own nothing.

#include <bit>

#include <stoker/runtime.hpp>

#include "runtime/api/c/boundary.hpp"

struct stoker_runtime : stoker::Runtime {
  using Runtime::Runtime;
};
struct stoker_future : stoker::KernelFuture {};
struct stoker_binary : stoker::Binary {};
struct stoker_plan : stoker::Plan {};
struct stoker_report : stoker::PrewarmReport {};
struct stoker_memory {
  stoker::DeviceMemory owned;
};

namespace stoker::capi {

inline const stoker_kernel* handle_of(Kernel kernel) {
  return std::bit_cast<const stoker_kernel*>(kernel);
}
inline stoker_device* handle_of(Device device) { return std::bit_cast<stoker_device*>(device); }

inline Kernel kernel_of(const stoker_kernel* kernel) {
  if (kernel == nullptr) refuse_null("kernel");
  return std::bit_cast<Kernel>(kernel);
}
inline Device device_of(stoker_device* device) {
  if (device == nullptr) refuse_null("device");
  return std::bit_cast<Device>(device);
}

// Calls `action` with the device, or with the Runtime if none is given. They share their calls.
template <typename Action>
auto on_device(stoker_runtime* runtime, stoker_device* device, const Action& action) {
  Runtime& whole = need(runtime, "runtime");
  if (device == nullptr) return action(whole);
  Device one = device_of(device);
  return action(one);
}

}  // namespace stoker::capi
