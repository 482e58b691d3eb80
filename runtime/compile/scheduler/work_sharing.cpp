#include "runtime/compile/scheduler/work_sharing.hpp"

#include <algorithm>
#include <chrono>
#include <vector>

#include "runtime/compile/scheduler/batching.hpp"

namespace stoker::compile {
namespace {

using namespace std::chrono_literals;

// Below this, parsing the headers is most of a batch's time.
constexpr std::size_t kSmallestBatch = 4;
// A cluster may start other machines seconds later, and they should find work left.
constexpr std::size_t kLargestFirstBatch = 16;
// The wait for other machines ends when none has joined for this long.
constexpr auto kQuietTime = 250ms;
constexpr auto kLongestWaitForMachines = 2s;

Digest digest_of_plan(std::span<const Request> plan) {
  std::vector<Digest> keys;
  keys.reserve(plan.size());
  for (const Request& request : plan) keys.push_back(request.key);
  std::ranges::sort(keys);
  KeyBuilder digest("plan/1");
  for (const Digest& key : keys) digest.add("key", key);
  return digest.finish();
}

}  // namespace

WorkSharing::WorkSharing(std::span<const Request> plan, std::size_t jobs, cache::Claims& claims,
                         Clock& clock)
    : plan_(digest_of_plan(plan)), jobs_(jobs), claims_(claims), clock_(clock) {}

std::optional<std::size_t> WorkSharing::wait_for_machines() {
  const Clock::Time start = clock_.now();
  std::optional<std::size_t> others = jobs_elsewhere();
  for (Clock::Time last_arrival = start; others && clock_.now() - last_arrival < kQuietTime &&
                                         clock_.now() - start < kLongestWaitForMachines;) {
    clock_.sleep(kQuietTime / 5);
    const std::optional<std::size_t> now = jobs_elsewhere();
    if (now > others) last_arrival = clock_.now();
    others = now;
  }
  has_waited_ = true;
  return others;
}

std::size_t WorkSharing::batch_size(std::size_t limit, std::size_t untried) {
  if (limit <= kSmallestBatch) return limit;
  const std::optional<std::size_t> others = has_waited_ ? jobs_elsewhere() : wait_for_machines();
  const bool is_first = batches_++ < jobs_;
  if (!others) return limit;
  if (is_first) limit = std::min(limit, kLargestFirstBatch);
  if (*others > 0) {
    // While this machine compiled its last batch, each job elsewhere has taken about as much.
    if (!is_first) untried -= std::min(untried, *others * last_size_);
    limit = std::clamp(ceil_div(untried, *others + jobs_), kSmallestBatch, limit);
  }
  return last_size_ = limit;
}

}  // namespace stoker::compile
