#include "runtime/compile/change_watch.hpp"

#include <algorithm>
#include <vector>

#include "base/fork.hpp"

namespace stoker::compile {

bool ChangeWatch::add(const Recipe& recipe, const Artifact& artifact) {
  if (!artifact.inputs) return true;
  const Digest key = KeyBuilder("watched/1")
                         .add("inputs", *artifact.inputs)
                         .add("directories", directories_key_of(recipe))
                         .finish();
  const Lock lock(mutex_);
  if (watched_.contains(key)) return false;
  const bool is_first = watched_.empty();
  watched_[key] = std::make_shared<Watched>(Watched{recipe, *artifact.inputs});
  common_view_ = is_first || common_view_ == artifact.view ? artifact.view : 0;
  return !is_first && common_view_ == 0;
}

bool ChangeWatch::has_changed() {
  std::vector<std::shared_ptr<const Watched>> all;
  std::shared_ptr<FreshnessChecker> checker;
  {
    const Lock lock(mutex_);
    for (const auto& [key, watched] : watched_) all.push_back(watched);
    checker = checker_;
  }
  if (all.empty()) return false;
  if (!checker || !checker->is_current()) {
    checker = new_checker_();
    const Lock lock(mutex_);
    checker_ = checker;
  }
  return !std::ranges::all_of(all, [&](const auto& watched) {
    return checker->same_headers(watched->recipe, watched->inputs);
  });
}

void ChangeWatch::clear() {
  const Lock lock(mutex_);
  watched_.clear();
}

}  // namespace stoker::compile
