#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <unordered_map>

#include <stoker/device.hpp>

#include "runtime/backends/driver.hpp"
#include "runtime/launch/kernel_compiler.hpp"
#include "runtime/launch/loaded_kernel.hpp"
#include "runtime/launch/lookup_table.hpp"
#include "runtime/launch/miss_queue.hpp"
#include "runtime/launch/recent_calls.hpp"
#include "runtime/launch/sharded_count.hpp"

namespace stoker::core {

// The kernels that are loaded on one device. Thread-safe. Nothing is unloaded before the Runtime
// ends, since a captured graph may still use it.
class DeviceState {
 public:
  // A kernel that is not loaded yet.
  struct Wanted {
    Digest id;  // Its place in the table.
    compile::Request request;
    std::string kernel_name;
    const BoundTemplate* origin = nullptr;
    templates::Scope params;
  };

  // The facts in `info` include the target's.
  DeviceState(KernelCompiler& compiler, MissQueue& queue, backends::Driver& driver, DeviceInfo info)
      : driver(driver), info(std::move(info)), compiler_(compiler), queue_(queue) {}

  const LoadedKernel& kernel(Name template_name, Values values, const LookupOptions& options);
  const LoadedKernel& kernel(const Source& source, std::string_view kernel_name,
                             const LookupOptions& options);
  void call(Name template_name, List<Argument> arguments, const CallOptions& options);
  std::vector<std::size_t> workspace_bytes(Name template_name, List<Argument> arguments,
                                           Values values);
  std::shared_ptr<Ticket> request(Name template_name, Values values);
  std::shared_ptr<Ticket> request(const Source& source, std::string_view kernel_name);

  // Loads the fallback kernel of each specialization that is loaded. A failure is a warning.
  void load_fallback_kernels();

  // The steps of a miss, for a caller that has the binaries made in bulk.
  const BoundTemplate& bound(Name template_name);
  Wanted want(const BoundTemplate& origin, const templates::Scope& scope) const;
  // The same, for a caller that has the request already.
  static Wanted want(const BoundTemplate& origin, const templates::Scope& scope,
                     compile::Request request);
  Wanted want(compile::Request request, std::string_view kernel_name) const;
  static Wanted want(compile::Request request, std::string_view kernel_name,
                     std::uint64_t generation);
  const LoadedKernel& load(const Wanted& wanted, const Binary& binary);

  backends::Driver& driver;
  const DeviceInfo info;
  ShardedCount memory_hits;

 private:
  static Digest id_of(const BoundTemplate& origin, const templates::Scope& scope);
  [[gnu::noinline]] void call_anew(Name template_name, List<Argument> arguments,
                                   const CallOptions& options, std::optional<Digest> key);
  const LoadedKernel* loaded(const Digest& id);
  const LoadedKernel& specialization(const BoundTemplate& origin, const templates::Scope& scope,
                                     const LookupOptions& options);
  const LoadedKernel& acquire(const Wanted& wanted, OnMiss policy);
  const LoadedKernel& acquire(const Wanted& wanted, OnMiss policy, const std::stop_token& stop);
  const LoadedKernel& fallback_for(const Wanted& wanted, const std::stop_token& stop);
  void order_exact(const Digest& id, const BoundTemplate& origin, const templates::Scope& scope);
  Order order_for(const Wanted& wanted, bool known_to_miss);
  const backends::Function* function_for(const Binary& binary, const LoadedKernel& kernel);

  // A thread's prepared calls outlive a device, so no later one may be taken for it.
  static inline std::atomic<std::uint64_t> next_serial = 0;
  const std::uint64_t serial_ = next_serial++;

  KernelCompiler& compiler_;
  MissQueue& queue_;
  RecentCalls<LoadedKernel> recent_;

  std::mutex mutex_;  // Guards writes to what follows.
  std::uint64_t next_template_id_ = 0;
  std::unordered_map<Digest, std::unique_ptr<backends::Function>> functions_;
  LookupTable<BoundTemplate> templates_;
  LookupTable<LoadedKernel> kernels_;
  LookupTable<LoadedKernel> fallbacks_;  // Under the ids of the kernels that they stand in for.

  // The background compile behind each fallback.
  struct Attempt {
    std::shared_ptr<Ticket> ticket;  // Null between a failure and the next try.
    std::chrono::steady_clock::time_point next_try;
    std::chrono::seconds pause{0};
  };
  std::unordered_map<Digest, Attempt> attempts_;
};

}  // namespace stoker::core
