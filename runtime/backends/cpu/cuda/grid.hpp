#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include <stoker/argument.hpp>

#include <host/abi.h>
#include "runtime/backends/cpu/common/bounds.hpp"

namespace stoker::backends::cpu {

// One launch, as the threads that run its blocks share it. Thread-safe.
class Grid {
 public:
  struct Range {
    std::uint64_t begin;
    std::uint64_t end;
  };

  Grid(const stoker_host::Descriptor& descriptor, void* function, const void* const* arguments,
       const Bounds& bounds, const LaunchConfig& config, unsigned workers,
       std::chrono::seconds time_limit);

  const stoker_host::Descriptor& descriptor;
  void* const function;
  const void* const* const arguments;
  const Bounds& bounds;
  const LaunchConfig config;

  // The next clusters to run, each of which is one block in a launch without clusters. Returns
  // nullopt at the end, or after a failure. They go in order, so a block may wait for an earlier
  // one.
  std::optional<Range> claim();

  // For a cooperative launch: waits until every block has called it. False if one never will.
  bool synchronize();
  // For a cooperative launch: a block has ended.
  void leave();

  // The error to fail with, once the launch has run for longer than its limit. Zero is no limit.
  std::optional<std::string> timeout() const;
  // Fails the launch with that error.
  void check_time();
  // The first failure is kept.
  void fail(const std::string& message);
  bool failed() const { return failed_.load(std::memory_order_relaxed); }
  // Read it only after the workers have finished.
  const std::string& failure() const { return failure_; }

 private:
  const std::uint64_t clusters_;
  const std::uint64_t stride_;
  const std::chrono::seconds time_limit_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::atomic<bool> failed_{false};
  alignas(64) std::atomic<std::uint64_t> next_{0};

  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t arrived_ = 0;
  std::uint64_t round_ = 0;
  bool one_left_ = false;
  std::string failure_;
};

}  // namespace stoker::backends::cpu
