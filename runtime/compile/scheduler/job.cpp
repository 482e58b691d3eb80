#include "runtime/compile/scheduler/job.hpp"

#include "base/fork.hpp"

namespace stoker::compile {

bool Campaign::try_claim(const Digest& key) {
  if (const Lock lock(mutex_); !held_.insert(key).second) return false;
  if (claims.try_claim(key)) return true;
  const Lock lock(mutex_);
  held_.erase(key);
  return false;
}

bool Campaign::holds(const Digest& key) {
  const Lock lock(mutex_);
  return held_.contains(key);
}

bool Campaign::has_own_work() {
  const Lock lock(mutex_);
  return untried > 0 || !held_.empty();
}

BatchSizer Campaign::sizer(const Digest& batch_key) {
  const Lock lock(mutex_);
  return sizers_[batch_key];
}

void Campaign::learn(const Digest& batch_key, const Translated& batch) {
  const auto& parts = batch.translation.parts;
  const Lock lock(mutex_);
  sizers_[batch_key].learn(parts.size(),
                           std::ranges::count(parts, true, &Translation::Part::needs_solo),
                           batch.standby_usage);
}

void Campaign::release(const Digest& key, const std::optional<std::string>& failure) {
  if (failure) {
    claims.fail(key, *failure);
  } else {
    claims.release(key);
  }
  const Lock lock(mutex_);
  held_.erase(key);
}

}  // namespace stoker::compile
