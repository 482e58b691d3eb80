#pragma once

#include <functional>
#include <mutex>

// A fork copies one thread, so a lock that another thread held would stay locked in the child for
// ever. Stoker's shared state is therefore only touched under a ForkGuard, and fork() waits until
// no thread holds one.

namespace stoker {

// Holds fork() off while it lives. Guards nest. Never keep one across a compile or an unbounded
// wait.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

// Locks a mutex that a child of fork() will find unlocked.
class Lock {
 public:
  explicit Lock(std::mutex& mutex) : lock_(mutex) {}

 private:
  ForkGuard guard_;
  std::lock_guard<std::mutex> lock_;
};

// Calls back around each fork() while it lives. No other thread holds a ForkGuard then.
// The callbacks must not throw, nor make or destroy a ForkHook.
class ForkHook {
 public:
  struct Callbacks {
    std::function<void()> before;
    std::function<void()> in_child;
  };

  explicit ForkHook(Callbacks callbacks);
  ForkHook(const ForkHook&) = delete;
  ForkHook& operator=(const ForkHook&) = delete;
  ~ForkHook();

 private:
  Callbacks callbacks_;
};

}  // namespace stoker
