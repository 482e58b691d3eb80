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
#include <vector>

#include <stoker/device.hpp>

#include "runtime/backends/driver.hpp"
#include "runtime/launch/future.hpp"
#include "runtime/launch/kernel_compiler.hpp"
#include "runtime/launch/loaded_kernel.hpp"
#include "runtime/launch/lookup_table.hpp"
#include "runtime/launch/recent_calls.hpp"
#include "runtime/launch/sharded_count.hpp"
#include "runtime/launch/workspaces.hpp"

namespace stoker::core {

// A kernel that is not loaded yet.
struct KernelRequest {
  Digest id;  // Its place among the device's loaded kernels.
  compile::Request request;
  std::string kernel_name;
  const BoundTemplate* origin = nullptr;
  templates::Scope params;
};

// All the kernels that a lookup needs: one, or one for each step of a template.
struct CallRequest {
  Digest id;  // Of the whole.
  std::vector<KernelRequest> kernels;
  templates::Scope params;
};

// The kernels that are loaded on one device. Thread-safe. Nothing is unloaded before the Runtime
// ends, since a captured graph may still use it.
class DeviceState {
 public:
  // The facts in `info` include the target's.
  DeviceState(KernelCompiler& compiler, backends::Driver& driver, DeviceInfo info)
      : driver(driver), info(std::move(info)), compiler_(compiler) {}

  const LoadedKernel& kernel(Name template_name, Values values, const LookupOptions& options);
  const LoadedKernel& kernel(const Source& source, std::string_view kernel_name,
                             const LookupOptions& options);
  void call(Name template_name, List<Argument> arguments, const CallOptions& options);
  std::vector<std::size_t> workspace_bytes(Name template_name, List<Argument> arguments,
                                           Values values);
  std::shared_ptr<Future> request(Name template_name, Values values);
  std::shared_ptr<Future> request(const Source& source, std::string_view kernel_name);

  // Loads the fallback kernel of each specialization that is loaded. A failure is a warning.
  void load_fallback_kernels();

  // The parts of a miss, for a caller that has the binaries made in bulk.
  const BoundTemplate& bound(Name template_name);
  CallRequest want_all(const BoundTemplate& origin, const templates::Scope& scope) const;
  // For one of Template::steps().
  KernelRequest want(const BoundTemplate& origin, const templates::Scope& scope) const;
  // The same, for a caller that has the request already.
  static KernelRequest want(const BoundTemplate& origin, const templates::Scope& scope,
                            compile::Request request);
  KernelRequest want(compile::Request request, std::string_view kernel_name) const;
  static KernelRequest want(compile::Request request, std::string_view kernel_name,
                            std::uint64_t generation);
  const LoadedKernel& load(const KernelRequest& wanted, const AcceptedBinary& binary);
  // Once each of its kernels has been loaded.
  const LoadedKernel& whole(const Digest& id);

  backends::Driver& driver;
  const DeviceInfo info;
  Workspaces workspaces{driver, info.ordinal};
  ShardedCount memory_hits;

 private:
  static Digest id_of(const BoundTemplate& origin, const templates::Scope& scope);
  [[gnu::noinline]] void call_anew(Name template_name, List<Argument> arguments,
                                   const CallOptions& options, std::optional<Digest> key);
  const LoadedKernel* loaded(const Digest& id);
  const LoadedKernel& specialization(const BoundTemplate& origin, const templates::Scope& scope,
                                     const LookupOptions& options);
  const LoadedKernel& acquire(const CallRequest& wanted, OnMiss policy);
  const LoadedKernel& acquire(const CallRequest& wanted, OnMiss policy,
                              const std::stop_token& stop);
  const LoadedKernel& fallback_for(const CallRequest& wanted, const std::stop_token& stop);
  enum class Start { look_up, compile, compile_behind_fallback };
  std::shared_ptr<Future> start(const CallRequest& wanted, Start how);
  bool is_due(const Digest& id);
  void start_attempt(const CallRequest& wanted, Start how);
  void join_steps(const BoundTemplate& origin, templates::Scope params);
  const backends::Function* function_for(const AcceptedBinary& binary, const LoadedKernel& kernel);

  // Devices and bound templates are numbered for the keys of prepared calls. Threads keep those
  // after a device is gone, and a new device may get the same address.
  static inline std::atomic<std::uint64_t> next_serial = 0;
  const std::uint64_t serial_ = next_serial++;

  KernelCompiler& compiler_;
  RecentCalls<LoadedKernel> recent_;

  std::mutex mutex_;  // Guards writes to what follows.
  struct Load {
    std::unique_ptr<backends::Function> function;
    int process = 0;  // The one in which a thread is loading it. A fork does not copy that thread.
  };
  std::unordered_map<Digest, Load> functions_;
  LookupTable<BoundTemplate> templates_;
  LookupTable<LoadedKernel> kernels_;
  LookupTable<LoadedKernel> fallbacks_;  // Under the ids of the kernels that they stand in for.

  // The background compile behind each fallback.
  struct Attempt {
    std::shared_ptr<Future> future;  // Null between a failure and the next try.
    Clock::Time next_try;
    Clock::Duration pause{};
  };
  std::unordered_map<Digest, Attempt> attempts_;
};

}  // namespace stoker::core
