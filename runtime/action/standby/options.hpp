#pragma once

#include <functional>
#include <string>

#include "cache/cache.hpp"
#include "runtime/action/standby/usage.hpp"
#include "runtime/action/standby/work.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::action::standby {

// What a command needs in order to use standbys. All of it outlives the command.
struct Options {
  const Settings& settings;
  cache::Cache& store;
  // Hears which front ends a standby has answered, and why not. Called on other threads.
  std::function<void(const std::string&)> say;
  SourceLayout layout;  // Empty if the source is not Stoker's to lay out.
  // More compiles over the same headers are queued, so a standby pays off from this one on.
  bool expects_more = false;

  Usage usage;  // Filled in.
};

}  // namespace stoker::action::standby
