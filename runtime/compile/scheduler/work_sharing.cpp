#include "runtime/compile/scheduler/work_sharing.hpp"

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

namespace stoker::compile {
namespace {

using namespace std::chrono_literals;

// Below this, reading the headers is most of a batch.
constexpr std::size_t kSmallestBatch = 4;
// A scheduler may start other machines seconds later, and they should find work left.
constexpr std::size_t kLargestFirstBatch = 16;
// The gathering ends when nobody has come for this long.
constexpr auto kQuietTime = 250ms;
constexpr auto kLongestGathering = 2s;

std::size_t ceil_div(std::size_t a, std::size_t b) { return (a + b - 1) / b; }

Digest work_of(std::span<const Request> plan) {
  std::vector<Digest> keys;
  keys.reserve(plan.size());
  for (const Request& request : plan) keys.push_back(request.key);
  std::ranges::sort(keys);
  KeyBuilder work("plan/1");
  for (const Digest& key : keys) work.add("key", key);
  return work.finish();
}

}  // namespace

std::optional<std::size_t> WorkSharing::jobs_elsewhere() {
  if (!work_) work_ = work_of(plan_);
  return claims_.join_fleet(*work_, jobs_);
}

std::optional<std::size_t> WorkSharing::gather() {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  std::optional<std::size_t> others = jobs_elsewhere();
  for (auto last_arrival = start; others && Clock::now() - last_arrival < kQuietTime &&
                                  Clock::now() - start < kLongestGathering;) {
    std::this_thread::sleep_for(kQuietTime / 5);
    const std::optional<std::size_t> now = jobs_elsewhere();
    if (now > others) last_arrival = Clock::now();
    others = now;
  }
  return others;
}

std::size_t WorkSharing::batch_size(std::size_t limit, std::size_t untried) {
  if (limit <= kSmallestBatch) return limit;
  const std::lock_guard lock(mutex_);
  const std::optional<std::size_t> others = batches_ == 0 ? gather() : jobs_elsewhere();
  const bool is_first = batches_++ < jobs_;
  if (!others) return limit;
  if (is_first) limit = std::min(limit, kLargestFirstBatch);
  if (*others > 0) {
    // While this build compiled its last batch, each other job has taken about as much.
    if (!is_first) untried -= std::min(untried, *others * last_size_);
    limit = std::clamp(ceil_div(untried, *others + jobs_), kSmallestBatch, limit);
  }
  return last_size_ = limit;
}

std::size_t WorkSharing::share_of(std::size_t kernels) {
  if (kernels <= kSmallestBatch) return kernels;
  const std::lock_guard lock(mutex_);
  const std::size_t all_jobs = jobs_elsewhere().value_or(0) + jobs_;
  return jobs_ * std::max(kSmallestBatch, ceil_div(kernels, all_jobs));
}

}  // namespace stoker::compile
