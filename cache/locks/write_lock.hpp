#pragma once

#include <atomic>
#include <chrono>
#include <functional>

#include "cache/local/directory.hpp"

namespace stoker::cache {

// Lets one thread of one process at a time write or checkpoint a store. It also covers
// making, replacing and removing the store's files. Thread-safe.
class WriteLock {
 public:
  // A holder that keeps the lock for longer than `patience` is taken to be stopped.
  WriteLock(Directory directory, std::chrono::milliseconds patience)
      : directory_(std::move(directory)), patience_(patience) {}

  // Runs `body` under the lock and a ForkGuard, unless someone else holds the lock.
  bool try_hold(const std::function<void()>& body);
  // Waits its turn. Throws StoreError if the holder seems stopped: the first time after `patience`,
  // and from then on at once.
  void hold(const std::function<void()>& body);

 private:
  // The tag of the holder that stood in the way, or 0 if `body` ran.
  std::int64_t attempt(const std::function<void()>& body);

  const Directory directory_;
  const std::chrono::milliseconds patience_;
  std::atomic<std::int64_t> stopped_holder_{0};
};

}  // namespace stoker::cache
