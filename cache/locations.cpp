#include "cache/locations.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "cache/local/file_names.hpp"
#include "cache/locks/lock_file.hpp"

namespace stoker::cache {
namespace {

std::vector<Folder> locations_of(const Config& config) {
  std::vector<Folder> locations;
  for (const fs::path& path : config.locations) {
    if (std::ranges::count(locations, path, &Folder::path) == 0) locations.push_back({path});
  }
  if (locations.empty() && !config.default_folder.empty()) {
    locations.push_back({config.default_folder, true});
  }
  return locations;
}

// A mistyped bundle must not turn into a new folder.
bool names_a_file(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  return fs::exists(status) ? !fs::is_directory(status) : path.extension() == ".bundle";
}

std::optional<std::string> why_unusable(const Folder& folder, Intent intent) {
  return intent == Intent::write ? folder.make() : folder.why_unwritable();
}

// A folder that is open to all may still hold a store that only its maker can change.
std::optional<std::string> why_no_store(const Folder& folder, Intent intent) {
  if (auto reason = why_unusable(folder, intent)) return reason;
  const fs::path lock = folder.path / kLockName;
  const bool usable =
      intent == Intent::write
          ? static_cast<bool>(open_lock_file(lock))
          : ::faccessat(AT_FDCWD, lock.c_str(), W_OK, AT_EACCESS) == 0 || errno == ENOENT;
  if (usable) return std::nullopt;
  return fmt::format("cannot write {}: {}", lock.string(), error_text(errno));
}

// The same for all of a user's processes that have the same `purpose`, so that they meet there.
std::optional<Folder> private_folder(const Config& config, std::string_view purpose,
                                     Intent intent) {
  if (config.temp_folder.empty()) return std::nullopt;
  const std::string name =
      fmt::format("stoker-{}-{}", ::geteuid(), digest_of(purpose).hex().substr(0, 16));
  // Clusters often put TMPDIR on the network too.
  for (const fs::path& parent : {config.temp_folder, fs::path("/tmp"), fs::path("/dev/shm")}) {
    Folder folder{parent / name, true};
    if (!folder.is_local()) continue;
    if (why_no_store(folder, intent)) break;
    return folder;
  }
  return std::nullopt;
}

}  // namespace

Layout lay_out(const Config& config, Intent intent) {
  Layout layout;
  std::vector<std::string> reasons;
  std::vector<std::string> paths;
  const auto adopt = [&](const Folder& folder) {
    layout.store = folder;
    layout.layers.push_back({folder, Access::owner});
  };

  for (const Folder& location : locations_of(config)) {
    paths.push_back(location.path);
    if (const auto reason = location.exists() ? location.why_untrusted() : std::nullopt) {
      reasons.push_back(*reason);
      layout.distrusts = true;
      continue;
    }
    const bool local =
        config.mode == Mode::local || (config.mode == Mode::automatic && location.is_local());
    const Layout::Place read_only{location, local ? Access::guest : Access::snapshot};
    if (layout.store || names_a_file(location.path)) {
      layout.layers.push_back(read_only);
      continue;
    }
    if (const auto reason = (local ? why_no_store : why_unusable)(location, intent)) {
      reasons.push_back(*reason);
    } else if (local) {
      adopt(location);
      continue;
    } else if (const auto folder = private_folder(config, location.path.native(), intent)) {
      adopt(*folder);
      layout.shared = location;
    } else {
      reasons.push_back(fmt::format("{} is shared, and no private folder can be made in {}",
                                    location.path.string(), config.temp_folder.string()));
    }
    layout.layers.push_back(read_only);
  }

  if (!layout.store) {
    if (reasons.empty()) {
      reasons.emplace_back(paths.empty() ? "HOME is not set" : "CACHE_DIR names no folder");
    }
    layout.complaint = join(reasons, "; ");
    if (const auto folder = private_folder(config, join(paths, ":"), intent)) adopt(*folder);
  }
  return layout;
}

}  // namespace stoker::cache
