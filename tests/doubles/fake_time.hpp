#pragma once

#include <deque>
#include <functional>
#include <utility>

#include "base/clock.hpp"
#include "base/threads.hpp"

namespace stoker::doubles {

// A clock and threads that need neither real time nor a second thread, so a test runs the same way
// every time. Background work runs when the test calls join(), or when its own thread would sleep.
class FakeTime : public Clock, public Threads {
 public:
  Time now() override { return now_; }
  void sleep(Duration pause) override {
    now_ += pause;
    if (on_sleep) on_sleep();
    if (!paused && !is_working_) join();
  }

  void start(std::function<void()> work) override { waiting_.push_back(std::move(work)); }
  void join() override {
    const bool was_working = std::exchange(is_working_, true);
    while (!waiting_.empty()) {
      const std::function<void()> work = std::move(waiting_.front());
      waiting_.pop_front();
      work();
    }
    is_working_ = was_working;
  }

  void advance(Duration time) { now_ += time; }

  bool paused = false;  // If set, only join() runs background work.
  std::function<void()> on_sleep;

 private:
  Time now_ = Time() + std::chrono::hours(1);
  std::deque<std::function<void()>> waiting_;
  bool is_working_ = false;
};

}  // namespace stoker::doubles
