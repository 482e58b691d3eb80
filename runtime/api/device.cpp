#include <stoker/device.hpp>

#include <algorithm>

#include "runtime/launch/device_state.hpp"

namespace stoker {

const DeviceInfo& Device::info() const { return state_->info; }

Kernel Device::kernel(Name template_name, Values values, const LookupOptions& options) const {
  return Kernel(state_->kernel(template_name, values, options));
}

Kernel Device::kernel(const Source& source, std::string_view kernel_name,
                      const LookupOptions& options) const {
  return Kernel(state_->kernel(source, kernel_name, options));
}

KernelFuture Device::request(Name template_name, Values values) const {
  return KernelFuture(state_->request(template_name, values));
}

KernelFuture Device::request(const Source& source, std::string_view kernel_name) const {
  return KernelFuture(state_->request(source, kernel_name));
}

void Device::call(Name template_name, List<Argument> arguments, const CallOptions& options) const {
  state_->call(template_name, arguments, options);
}

std::vector<std::size_t> Device::workspace_bytes(Name template_name, List<Argument> arguments,
                                                 Values values) const {
  return state_->workspace_bytes(template_name, arguments, values);
}

DeviceMemory Device::allocate(std::size_t bytes) const {
  return {state_->driver.allocate(info().ordinal, std::max<std::size_t>(bytes, 1)),
          [state = state_](void* memory) { state->driver.release(state->info.ordinal, memory); }};
}

void Device::copy_in(void* device, const void* host, std::size_t bytes) const {
  if (bytes > 0) state_->driver.copy_in(info().ordinal, device, host, bytes);
}

void Device::copy_out(void* host, const void* device, std::size_t bytes) const {
  if (bytes > 0) state_->driver.copy_out(info().ordinal, host, device, bytes);
}

void Device::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes > 0) state_->driver.copy_within(info().ordinal, to, from, bytes);
}

void Device::synchronize(void* stream) const { state_->driver.synchronize(info().ordinal, stream); }

}  // namespace stoker
