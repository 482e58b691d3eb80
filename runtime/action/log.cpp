#include "runtime/action/log.hpp"

#include <fmt/core.h>

#include <cstdio>

#include "base/fork.hpp"

namespace stoker::action {

void Log::warn_once(const std::string& message) const {
  if (const Lock lock(mutex_); !warned_.insert(message).second) return;
  warn(message);
}

void Log::write(LogLevel level, std::string_view message) const {
  if (level == LogLevel::debug && !shows_debug_) return;
  if (sink_) return sink_(level, message);
  const char* label = level == LogLevel::warning ? "warning: " : "";
  std::fputs(fmt::format("stoker: {}{}\n", label, message).c_str(), stderr);
}

}  // namespace stoker::action
