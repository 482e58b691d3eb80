#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>

#include <stoker/device.hpp>

#include "runtime/backends/driver.hpp"
#include "runtime/core/loaded_kernel.hpp"
#include "runtime/core/lookup_table.hpp"
#include "runtime/core/recent_calls.hpp"
#include "runtime/core/supplier.hpp"

namespace stoker::core {

// The kernels that are loaded on one device. Thread-safe. Nothing is unloaded before the Runtime
// ends, since a captured graph may still use it.
class DeviceState {
 public:
  // The facts in `info` include the target's.
  DeviceState(Supplier& supplier, backends::Driver& driver, DeviceInfo info)
      : driver(driver), info(std::move(info)), supplier_(supplier) {}

  const LoadedKernel& kernel(Name template_name, Values values);
  const LoadedKernel& kernel(const Source& source, std::string_view kernel_name);
  void call(Name template_name, List<Argument> arguments, const CallOptions& options);

  backends::Driver& driver;
  const DeviceInfo info;

 private:
  const BoundTemplate& bound(Name template_name, std::uint64_t generation);
  const LoadedKernel& specialization(const BoundTemplate& origin, const templates::Scope& scope);
  LoadedKernel load(const compile::Request& request, std::string_view kernel_name);

  Supplier& supplier_;
  RecentCalls<LoadedKernel> recent_;

  std::mutex mutex_;  // Guards writes to what follows.
  std::uint64_t next_template_id_ = 0;
  std::unordered_map<cache::Digest, std::unique_ptr<backends::Function>> functions_;
  LookupTable<BoundTemplate> templates_;
  LookupTable<LoadedKernel> kernels_;
};

}  // namespace stoker::core
