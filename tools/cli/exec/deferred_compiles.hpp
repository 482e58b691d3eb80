#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/files.hpp"
#include "runtime/launch/kernel_compiler.hpp"
#include "tools/cli/console.hpp"

namespace stoker::cli::exec {

// Compiles into the store, on a thread of its own, the kernels for which the wrappers have answered
// with a placeholder. See tools/virtual_gpu/deferral.hpp.
class DeferredCompiles {
 public:
  // `environment` is that of the wrappers, without the virtual GPU.
  DeferredCompiles(fs::path directory, fs::path event_log, TextMap environment, Console& console);
  DeferredCompiles(const DeferredCompiles&) = delete;
  DeferredCompiles& operator=(const DeferredCompiles&) = delete;
  // Stops the compilers. What they have finished is kept.
  ~DeferredCompiles();

  // Takes up the requests that have come since the last call, and returns how many kernels of each
  // JIT have yet to be compiled.
  std::map<std::string, std::uint64_t> take_new();
  // The kernels that did not reach the store. The console has been told why.
  std::uint64_t failures() const { return failures_; }

 private:
  // The requests of the processes that use the same compilers.
  using Groups = std::map<TextValues, std::vector<compile::Request>>;

  void work();
  void compile_group(const TextValues& variables, const std::vector<compile::Request>& requests);
  void finish(const compile::Request& request, const compile::Outcome& outcome);

  const fs::path directory_;
  const fs::path event_log_;
  const TextMap environment_;
  Console& console_;
  std::set<fs::path> seen_;
  std::map<TextValues, core::KernelCompiler> compilers_;  // Only the thread uses them.
  std::atomic<std::uint64_t> failures_ = 0;

  std::mutex mutex_;  // Guards the next two.
  Groups queued_;
  std::map<std::string, std::uint64_t> unfinished_;

  std::stop_source stop_;
  std::thread thread_{[this] { work(); }};
};

}  // namespace stoker::cli::exec
