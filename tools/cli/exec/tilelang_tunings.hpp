#pragma once

#include "base/files.hpp"
#include "runtime/settings/settings.hpp"

namespace stoker::cli::exec {

// TileLang keeps its autotuner's results in the same directory as its kernels, as
// VERSION/PLATFORM/autotuner/KEY, in older versions without PLATFORM. An engine gets an empty
// directory for the kernels' sake, so the user's results are linked into it, and new ones are
// copied back.
class TileLangTunings {
 public:
  TileLangTunings(fs::path cache, const Settings& settings);

  const fs::path& cache() const { return cache_; }
  // Throws a file system's error, or StoreError.
  void save() const;

 private:
  fs::path cache_;
  fs::path users_cache_;  // Empty where there is no HOME.
};

}  // namespace stoker::cli::exec
