#pragma once

#include <chrono>
#include <thread>

namespace stoker {

// The time, for code that waits. Tests pass a clock that they control. Thread-safe.
class Clock {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Duration = std::chrono::steady_clock::duration;

  virtual ~Clock() = default;

  virtual Time now() { return std::chrono::steady_clock::now(); }
  virtual void sleep(Duration pause) { std::this_thread::sleep_for(pause); }
};

}  // namespace stoker
