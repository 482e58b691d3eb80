#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace stoker::action {

// A timeline in the Trace Event format: a JSON array that is whole after every event, so a process
// that dies leaves a file that opens. Processes that name one file share it. Thread-safe.
class Trace {
 public:
  using Clock = std::chrono::steady_clock;

  // With an empty `file` it does nothing. `warn` hears of the first trouble.
  Trace(fs::path file, std::function<void(const std::string&)> warn)
      : file_(std::move(file)), warn_(std::move(warn)) {}

  bool enabled() const { return !file_.empty(); }
  void add(std::string_view step, std::string_view subject, Clock::time_point start,
           Clock::time_point end);

 private:
  const fs::path file_;
  const std::function<void(const std::string&)> warn_;
  std::atomic<bool> warned_ = false;
};

// Times a step while it lives, for the trace and for a counter of seconds.
class Span {
 public:
  Span(Trace& trace, std::string_view step, std::string subject,
       std::atomic<double>* seconds = nullptr)
      : trace_(trace), step_(step), subject_(std::move(subject)), seconds_(seconds) {}
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span();

  double seconds() const {
    return std::chrono::duration<double>(Trace::Clock::now() - start_).count();
  }

 private:
  Trace& trace_;
  std::string_view step_;
  std::string subject_;
  std::atomic<double>* seconds_;
  Trace::Clock::time_point start_ = Trace::Clock::now();
};

}  // namespace stoker::action
