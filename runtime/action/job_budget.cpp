#include "runtime/action/job_budget.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <stoker/error.hpp>

#include "base/text.hpp"

namespace stoker::action {
namespace {

// A full batch of large kernels takes the front end to about this.
constexpr std::int64_t kBytesPerJob = std::int64_t{2} << 30;

std::string text_of(const fs::path& file) {
  try {
    return read_file(file);
  } catch (const InputError&) {
    return {};
  }
}

// Nothing for "max" and -1, which mean no limit.
std::optional<std::int64_t> limit_in(std::string_view text) {
  const auto number = parse_integer(trim(text));
  return number > 0 ? number : std::nullopt;
}

// Each of the process's cgroups with its ancestors, whose limits bind it too. Lines of
// /proc/self/cgroup read "0::/path" in version 2, and "4:cpu,cpuacct:/path" in version 1.
std::vector<fs::path> cgroup_directories(const fs::path& root) {
  std::vector<fs::path> directories;
  const std::string listing = text_of(root / "proc/self/cgroup");
  for (const std::string_view line : split(listing, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() < 3) continue;
    fs::path directory = root / "sys/fs/cgroup" / fields[1];
    directories.push_back(directory);
    const fs::path group = line.substr(fields[0].size() + fields[1].size() + 2);  // May hold ':'.
    for (const fs::path& step : group.relative_path()) directories.push_back(directory /= step);
  }
  return directories;
}

std::int64_t usable_cores() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof(cores), &cores) == 0) return CPU_COUNT(&cores);
  return ::sysconf(_SC_NPROCESSORS_ONLN);
}

}  // namespace

int default_job_budget(const fs::path& root) {
  std::int64_t jobs =
      std::min(usable_cores(), ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE) / kBytesPerJob);
  const auto limit_cores = [&](std::string_view quota_text, std::string_view period_text) {
    const auto quota = limit_in(quota_text);
    const auto period = limit_in(period_text);
    if (quota && period) jobs = std::min(jobs, (*quota + *period - 1) / *period);
  };
  for (const fs::path& directory : cgroup_directories(root)) {
    const std::string both = text_of(directory / "cpu.max");
    limit_cores(split(both, ' ').front(), split(both, ' ').back());
    limit_cores(text_of(directory / "cpu.cfs_quota_us"), text_of(directory / "cpu.cfs_period_us"));
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (const auto bytes = limit_in(text_of(directory / name)))
        jobs = std::min(jobs, *bytes / kBytesPerJob);
    }
  }
  return static_cast<int>(std::max<std::int64_t>(jobs, 1));
}

}  // namespace stoker::action
