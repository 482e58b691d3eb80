#pragma once

#include <memory>
#include <span>
#include <vector>

#include <host/ascend/model/raw_calls.h>
#include "runtime/backends/cpu/common/fiber.hpp"

namespace stoker::ascend {

// Runs a core's SIMT functions. Each thread is a fiber, which runs until it ends or waits for
// others. Calls throw Fault.
class Threads {
 public:
  // `core` is the fiber that calls. Returns when every thread has ended.
  void run(backends::cpu::Fiber& core, const ThreadsCall& call);

  // These two are for the running thread. A thread that has ended holds up neither.
  void wait_at_barrier();
  void meet(const Site& site, WarpCall& call);

  // Null outside a SIMT function.
  backends::cpu::Fiber* running() const {
    return running_ != nullptr ? running_->fiber.get() : nullptr;
  }

 private:
  enum class State { ready, in_warp_call, at_barrier, ended };

  struct Thread {
    State state = State::ready;
    std::unique_ptr<backends::cpu::Fiber> fiber;
    Site site = {};
    WarpCall* call = nullptr;
  };

  static void start(void* threads);
  void resume(Thread& thread);
  void suspend(State state);
  // Completes one call of the warp. False if none of its lanes is in one.
  static bool combine(std::span<Thread> warp);

  backends::cpu::Fiber* core_ = nullptr;
  ThreadsCall call_ = {};
  std::vector<Thread> threads_;
  Thread* running_ = nullptr;
  std::vector<std::unique_ptr<backends::cpu::Fiber>> spare_;
};

}  // namespace stoker::ascend
