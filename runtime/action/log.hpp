#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include <stoker/runtime.hpp>

namespace stoker::action {

// Where Stoker's messages go: to the host's sink, or else to stderr. Thread-safe.
class Log {
 public:
  using Sink = std::function<void(LogLevel, std::string_view)>;

  Log(Sink sink, bool shows_debug) : sink_(std::move(sink)), shows_debug_(shows_debug) {}

  void debug(std::string_view message) const { write(LogLevel::debug, message); }
  void info(std::string_view message) const { write(LogLevel::info, message); }
  void warn(std::string_view message) const { write(LogLevel::warning, message); }
  // For trouble that many calls may run into.
  void warn_once(const std::string& message) const;

 private:
  void write(LogLevel level, std::string_view message) const;

  Sink sink_;
  bool shows_debug_;
  mutable std::mutex mutex_;
  mutable std::set<std::string> warned_;
};

}  // namespace stoker::action
