#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include <stoker/reports.hpp>

namespace stoker::cli {

// Messages and progress, on stderr. Thread-safe.
class Console {
 public:
  Console();

  // "stoker: MESSAGE", above the progress bar if one is shown.
  void say(std::string_view message);
  // A bar on a terminal. Elsewhere a line for each tenth of the work.
  void show(const PrewarmProgress& progress);
  void show(double fraction, std::string_view counts);
  void erase_bar();

 private:
  using Clock = std::chrono::steady_clock;

  std::string time_left(double fraction) const;
  void redraw(std::string_view above = {}) const;

  const bool is_terminal_;
  std::mutex mutex_;
  std::optional<Clock::time_point> start_;
  std::string bar_;
  int tenths_shown_ = -1;
};

}  // namespace stoker::cli
