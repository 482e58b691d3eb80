#pragma once

#include "base/files.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::action {

// How many compilers this process's cores and memory allow, within the limits of its cgroup.
// `root` is where /proc and /sys are found.
int default_job_budget(const fs::path& root = "/");

inline int job_budget(const Settings& settings) {
  return settings.jobs > 0 ? settings.jobs : default_job_budget();
}

}  // namespace stoker::action
