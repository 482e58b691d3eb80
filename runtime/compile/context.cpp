#include "runtime/compile/context.hpp"

#include <fmt/core.h>

#include <cstdio>

namespace stoker::compile {

Context::Context(const Settings& settings, Backends backends, Sink sink)
    : settings(settings),
      backends(backends),
      sink(std::move(sink)),
      host{settings, [this] { return cancelled.load(); },
           [this](const std::string& text) { log(LogLevel::info, text); }},
      store({.locations = settings.cache_dir,
             .default_directory = settings.default_cache_dir(),
             .temp_directory =
                 settings.variable("TMPDIR").empty() ? "/tmp" : settings.variable("TMPDIR"),
             .max_bytes = settings.cache_max_size,
             .mode = settings.cache_mode,
             .warn = [this](const std::string& text) { log(LogLevel::warning, text); },
             .remote = settings.remote,
             .keys = settings.keys}),
      stamps(store),
      trace(settings.trace, [this](const std::string& text) { log(LogLevel::warning, text); }) {}

void Context::log(LogLevel level, const std::string& message) const {
  if (level == LogLevel::debug && !settings.debug) return;
  if (sink) return sink(level, message);
  std::fputs(
      fmt::format("stoker: {}{}\n", level == LogLevel::warning ? "warning: " : "", message).c_str(),
      stderr);
}

}  // namespace stoker::compile
