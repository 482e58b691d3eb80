#pragma once

#include "base/files.hpp"

namespace stoker::compile {

// How many compilers this process's cores and memory allow, within the limits of its cgroup.
// `root` is where /proc and /sys are found.
int default_job_budget(const fs::path& root = "/");

}  // namespace stoker::compile
