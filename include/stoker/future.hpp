#pragma once

#include <chrono>
#include <memory>

#include <stoker/kernel.hpp>

namespace stoker {

namespace core {
class Future;
}

// A kernel that is being found, compiled and loaded in the background. Copies share one request.
// Thread-safe, and valid as long as its Runtime. The work goes on if the future is dropped.
class KernelFuture {
 public:
  using Clock = std::chrono::steady_clock;

  explicit KernelFuture(std::shared_ptr<core::Future> future) : future_(std::move(future)) {}

  // Whether get() would return or throw at once.
  bool ready() const;
  // Waits until the deadline at most, and returns ready(). A request that is waited for goes ahead
  // of background work.
  bool wait_until(Clock::time_point deadline) const;
  bool wait_for(Clock::duration time) const {
    const Clock::time_point now = Clock::now();
    return wait_until(time < Clock::time_point::max() - now ? now + time
                                                            : Clock::time_point::max());
  }

  // Throws what Runtime::kernel() would, Cancelled, or Timeout at the deadline. The work goes on
  // after a Timeout.
  Kernel get(Clock::time_point deadline = Clock::time_point::max()) const;

  // Withdraws the request, unless it is ready. Its compiler is stopped if no other request needs
  // it.
  void cancel() const;

 private:
  std::shared_ptr<core::Future> future_;
};

}  // namespace stoker
