#include "cache/locations.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "cache/bundle/fetched.hpp"
#include "cache/local/file_names.hpp"
#include "cache/locks/lock_file.hpp"

namespace stoker::cache {
namespace {

std::vector<Directory> locations_of(const Config& config) {
  std::vector<Directory> locations;
  for (const fs::path& path : config.locations) {
    if (std::ranges::count(locations, path, &Directory::path) == 0) {
      locations.push_back({.path = path, .trusts_everyone = config.keys.allow_unsigned});
    }
  }
  if (locations.empty() && !config.default_directory.empty()) {
    locations.push_back({config.default_directory, true});
  }
  return locations;
}

// A mistyped bundle must not turn into a new directory.
bool names_a_file(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  return fs::exists(status) ? !fs::is_directory(status) : path.extension() == ".bundle";
}

std::optional<std::string> why_unusable(const Directory& directory, Intent intent) {
  return intent == Intent::write ? directory.make() : directory.why_unwritable();
}

// A directory that is open to all may hold a stranger's store, or one that only its maker can
// change.
std::optional<std::string> why_no_store(const Directory& directory, Intent intent) {
  if (auto reason = why_unusable(directory, intent)) return reason;
  try {
    if (const auto all = list_directory(directory.path).generations; !all.empty()) {
      const fs::path store = directory.path / store_name(all.back());
      for (const fs::path& file : {store, log_of(store)}) {
        if (const auto reason = directory.why_exposed(file)) {
          return fmt::format("the store in {} is not trusted, because {}", directory.path.string(),
                             *reason);
        }
      }
    }
  } catch (const StoreError& error) {
    return error.what();
  }
  const fs::path lock = directory.path / kLockName;
  const bool usable =
      intent == Intent::write
          ? static_cast<bool>(open_lock_file(lock))
          : ::faccessat(AT_FDCWD, lock.c_str(), W_OK, AT_EACCESS) == 0 || errno == ENOENT;
  if (usable) return std::nullopt;
  return fmt::format("cannot write {}: {}", lock.string(), error_text(errno));
}

// The same for all of a user's processes that have the same `purpose`, so that they meet there.
std::optional<Directory> private_directory(const Config& config, std::string_view purpose,
                                           Intent intent) {
  if (config.temp_directory.empty()) return std::nullopt;
  const std::string name =
      fmt::format("stoker-{}-{}", ::geteuid(), digest_of(purpose).hex().substr(0, 16));
  // Clusters often put TMPDIR on the network too.
  for (const fs::path& parent : {config.temp_directory, fs::path("/tmp"), fs::path("/dev/shm")}) {
    Directory directory{parent / name, true};
    if (!directory.is_local()) continue;
    if (why_no_store(directory, intent)) break;
    return directory;
  }
  return std::nullopt;
}

}  // namespace

Locations lay_out(const Config& config, Intent intent) {
  Locations layout;
  std::vector<std::string> reasons;
  std::vector<std::string> paths;
  const auto adopt = [&](const Directory& directory) {
    layout.store = directory;
    layout.tiers.push_back({directory, Access::owner});
  };

  for (const Directory& location : locations_of(config)) {
    paths.push_back(location.path);
    if (is_reference(location.path.native())) {
      layout.tiers.push_back({.access = Access::guest, .reference = location.path});
      continue;
    }
    if (const auto reason = location.exists() ? location.why_untrusted() : std::nullopt) {
      reasons.push_back(*reason);
      layout.distrusts = true;
      continue;
    }
    const bool local =
        config.mode == Mode::local || (config.mode == Mode::automatic && location.is_local());
    const Locations::Place read_only{location, local ? Access::guest : Access::snapshot};
    if (layout.store || names_a_file(location.path)) {
      layout.tiers.push_back(read_only);
      continue;
    }
    if (const auto reason = (local ? why_no_store : why_unusable)(location, intent)) {
      reasons.push_back(*reason);
    } else if (local) {
      adopt(location);
      continue;
    } else if (const auto directory = private_directory(config, location.path.native(), intent)) {
      adopt(*directory);
      layout.shared = location;
    } else {
      reasons.push_back(fmt::format("{} is shared, and no private directory can be made in {}",
                                    location.path.string(), config.temp_directory.string()));
    }
    layout.tiers.push_back(read_only);
  }

  if (!layout.store) {
    if (reasons.empty()) {
      reasons.emplace_back(paths.empty() ? "HOME is not set" : "CACHE_DIR lists only bundles");
    }
    layout.complaint = join(reasons, "; ");
    if (const auto directory = private_directory(config, join(paths, ":"), intent))
      adopt(*directory);
  }
  for (Locations::Place& place : layout.tiers) {
    if (layout.store && !place.reference.empty()) {
      place.location.path = fetched_path(layout.store->path, place.reference);
    }
  }
  return layout;
}

}  // namespace stoker::cache
