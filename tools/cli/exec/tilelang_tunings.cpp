#include "tools/cli/exec/tilelang_tunings.hpp"

#include <vector>

namespace stoker::cli::exec {
namespace {

// Relative to `cache`. TileLang renames each into place when it is whole.
std::vector<fs::path> results_in(const fs::path& cache) {
  std::vector<fs::path> results;
  std::error_code absent;
  const auto add_results = [&](const fs::path& directory) {
    for (const fs::path& result : fs::directory_iterator(directory / "autotuner", absent))
      results.push_back(result.lexically_relative(cache));
  };
  for (const fs::path& version : fs::directory_iterator(cache, absent)) {
    add_results(version);
    for (const fs::path& platform : fs::directory_iterator(version, absent)) add_results(platform);
  }
  return results;
}

// Where TileLang's cache would be without Stoker. SGLang has a default of its own.
std::vector<fs::path> users_caches(const Settings& settings) {
  if (const std::string named = settings.variable("TILELANG_CACHE_DIR"); !named.empty())
    return {absolute_path(named)};
  const fs::path home = settings.variable("HOME");
  std::vector<fs::path> caches;
  if (const std::string sglang = settings.variable("SGLANG_CACHE_DIR"); !sglang.empty())
    caches.push_back(absolute_path(sglang) / "tilelang");
  if (!home.empty())
    caches.insert(caches.end(), {home / ".tilelang/cache", home / ".cache/sglang/tilelang"});
  return caches;
}

}  // namespace

TileLangTunings::TileLangTunings(fs::path cache, const Settings& settings)
    : cache_(std::move(cache)) {
  for (const fs::path& users : users_caches(settings)) {
    if (users_cache_.empty()) users_cache_ = users;
    for (const fs::path& result : results_in(users)) {
      fs::create_directories(cache_ / result.parent_path());
      if (!fs::is_symlink(cache_ / result))
        fs::create_directory_symlink(users / result, cache_ / result);
    }
  }
}

void TileLangTunings::save() const {
  if (users_cache_.empty()) return;
  for (const fs::path& result : results_in(cache_)) {
    const fs::path kept = users_cache_ / result;
    if (fs::is_symlink(cache_ / result) || fs::exists(kept)) continue;
    fs::create_directories(kept.parent_path());
    const TempDirectory staging(kept.parent_path().parent_path(), ".stoker-");
    fs::copy(cache_ / result, staging / "result", fs::copy_options::recursive);
    fs::rename(staging / "result", kept);
  }
}

}  // namespace stoker::cli::exec
