#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "runtime/launch/kernel_compiler.hpp"
#include "runtime/launch/loaded_kernel.hpp"

namespace stoker::core {

// A kernel that is being found, compiled and loaded in the background: what a KernelFuture points
// at. The work goes on if the future is dropped. Thread-safe.
class Future {
 public:
  struct Work {
    std::vector<compile::Request> requests;  // At least one.
    bool known_to_miss = false;
    // Both run on the scheduler's threads: `load` for each request, and `result` after the last.
    // What `load` throws becomes the future's error.
    std::function<void(std::size_t index, compile::Outcome)> load;
    std::function<const LoadedKernel&()> result;
  };

  // For a kernel that is loaded already.
  explicit Future(const LoadedKernel& kernel) : kernel_(&kernel), state_(State::done) {}
  static std::shared_ptr<Future> start(KernelCompiler& compiler, Work work);

  bool ready() const;
  // Returns ready(). Throws Cancelled if `stop` is requested first.
  bool wait_until(Clock::Time deadline, const std::stop_token& stop) const;
  // The same inside RuntimeOptions::around_wait.
  bool wait_until(Clock::Time deadline) const;
  // Call it once the future is ready.
  const LoadedKernel& result() const;
  void cancel();

 private:
  enum class State { pending, done, cancelled };

  Future(KernelCompiler& compiler, std::string name)
      : compiler_(&compiler), name_(std::move(name)) {}

  KernelCompiler* compiler_ = nullptr;
  std::string name_;
  std::vector<std::weak_ptr<compile::Waiter>> waiters_;
  // The loads that are still to come. The first to fail sets it to 0.
  std::atomic<std::ptrdiff_t> unloaded_ = 0;
  // One of these is set before the state becomes `done`.
  const LoadedKernel* kernel_ = nullptr;
  std::exception_ptr error_;
  std::atomic<State> state_ = State::pending;
};

}  // namespace stoker::core
