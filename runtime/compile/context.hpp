#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/runtime.hpp>

#include "base/fork.hpp"
#include "cache/cache.hpp"
#include "runtime/action/file_view.hpp"
#include "runtime/action/trace.hpp"
#include "runtime/compile/toolchain/compile_dir.hpp"
#include "runtime/compile/toolchain/toolchain.hpp"
#include "runtime/compile/toolchain/warm_directories.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::compile {

// In order of how near the request came to a hit.
enum class MissReason { unknown_key, toolchain, headers, damaged };

// What all of one Runtime's lookups and compiles share. Thread-safe.
struct Context {
  using Sink = std::function<void(LogLevel, std::string_view)>;

  // What this layer needs of the back ends, by target. See backends::Backend.
  struct Backends {
    std::unique_ptr<Toolchain> (*find_toolchain)(std::string_view target, const Settings& settings);
    std::vector<KernelInfo> (*inspect)(std::string_view target, std::string_view binary);
  };

  // `settings` outlives the context.
  Context(const Settings& settings, Backends backends, Sink sink);

  void log(LogLevel level, const std::string& message) const;

  const Settings& settings;
  const Backends backends;
  const Sink sink;
  std::atomic<bool> cancelled = false;
  const ProcessEnv host;
  cache::Cache store;
  action::StampCache stamps;
  action::Trace trace;
  WarmDirectories warm_directories;
  std::atomic<bool> said_toolchain_fails = false;

  // Tasks that a caller waits for and that lack a job slot. Background work stands back for them.
  std::atomic<int> urgent_tasks = 0;
  const ForkHook fork_hook{{.in_child = [this] { urgent_tasks = 0; }}};

  // See Counters.
  using Count = std::atomic<std::uint64_t>;
  Count store_hits = 0;
  Count bundle_hits = 0;
  Count remote_hits = 0;
  std::array<Count, 4> misses{};  // By MissReason.
  Count fallbacks = 0;
  Count compiled = 0;
  Count failed = 0;
  Count loaded = 0;
  Count batches = 0;
  Count assembled = 0;
  std::atomic<double> compile_seconds = 0;
  std::atomic<double> wait_seconds = 0;
  std::atomic<double> load_seconds = 0;
};

}  // namespace stoker::compile
