#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "base/fork.hpp"

namespace stoker {

// Runs background work, each piece on a thread of its own. Tests pass a subclass that runs it when
// they say so. Thread-safe. A forked child starts with no threads.
class Threads {
 public:
  virtual ~Threads() = default;

  // `work` must not throw. Throws Error if the system has no thread to give.
  virtual void start(std::function<void()> work);
  // Waits for all work, including what that work starts.
  virtual void join();

 private:
  struct Thread {
    std::thread thread;
    std::atomic<bool> ended = false;
  };

  void forget_in_child();

  std::mutex mutex_;
  std::list<Thread> threads_;
  const ForkHook fork_hook_{{.in_child = [this] { forget_in_child(); }}};
};

}  // namespace stoker
