#pragma once

#include <string>

#include "cache/cache.hpp"
#include "runtime/action/log.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::action {

// The cache that the settings describe. `log` must outlive it.
inline cache::Config cache_config(const Settings& settings, const Log& log) {
  const std::string temp = settings.variable("TMPDIR");
  return {.locations = settings.cache_dir,
          .default_directory = settings.default_cache_dir(),
          .temp_directory = temp.empty() ? "/tmp" : temp,
          .max_bytes = settings.cache_max_size,
          .mode = settings.cache_mode,
          .warn = [&log](const std::string& text) { log.warn(text); },
          .remote = settings.remote,
          .keys = settings.keys,
          .network = {settings.environment, settings.allow_http}};
}

}  // namespace stoker::action
