#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/clock.hpp"
#include "cache/locks/claims.hpp"
#include "runtime/compile/outcome.hpp"
#include "runtime/compile/request.hpp"
#include "runtime/compile/scheduler/batching.hpp"
#include "runtime/compile/scheduler/work_sharing.hpp"
#include "runtime/compile/stages.hpp"

namespace stoker::compile {

// The jobs that claim their keys together: those of one plan, or all of the live requests. It lasts
// until its last job has ended. Thread-safe.
class Campaign {
 public:
  Campaign(cache::Claims claims, bool is_plan) : is_plan(is_plan), claims(std::move(claims)) {}

  // Claims a key, unless another process or another job of this campaign holds it.
  bool try_claim(const Digest& key);
  bool holds(const Digest& key);
  // Whether any of its jobs is queued or claimed.
  bool has_own_work();
  // With `failure`, those who wait for the key get that message.
  void release(const Digest& key, const std::optional<std::string>& failure = {});

  // What is known of the cost of the jobs with this batch key.
  BatchSizer sizer(const Digest& batch_key);
  void learn(const Digest& batch_key, const Translated& batch);

  const bool is_plan;
  const std::uint64_t serial = next_serial++;
  cache::Claims claims;
  std::optional<WorkSharing> sharing;  // For a plan that other machines may be compiling too.

  std::atomic<std::size_t> untried = 0;     // Jobs that have yet to ask for their claim.
  std::atomic<std::size_t> translated = 0;  // Jobs between the two stages of their compile.
  std::atomic<std::uint64_t> batches = 0;
  std::atomic<std::uint64_t> alone = 0;
  std::atomic<bool> has_begun = false;
  std::atomic<bool> said_waiting = false;
  // Set once another process has held a key or a job slot for too long. It may have been stopped.
  std::atomic<bool> skips_slots = false;

 private:
  static inline std::atomic<std::uint64_t> next_serial = 0;

  std::mutex mutex_;
  std::unordered_set<Digest> held_;
  std::unordered_map<Digest, BatchSizer> sizers_;
};

struct Job;

// One caller's interest in a job. The queue's mutex guards `job` and `withdrawn`.
struct Waiter {
  // Called on a worker thread with no lock held, and must not throw. In a child that was forked
  // during the call, it is called again.
  std::function<void(Outcome)> deliver;
  // Set if no thread blocks on it. Only these go on in a forked child.
  bool is_background = false;
  std::weak_ptr<Job> job;
  bool withdrawn = false;
};

// The compile of one request, for all who wait for it.
//
//   unseen -> queued -> taken -> ended
//                ^        |
//                '--- contested
//
// A worker owns the jobs that it has taken. The queue's mutex guards the others, and all `waiters`.
struct Job {
  enum class Stage {
    unseen,     // It has not been looked up in the cache.
    queued,     // It missed, and its key is not claimed.
    taken,      // A worker has it, or it is claimed and waits for a job slot.
    contested,  // Someone else holds its key.
    ended,
  };

  const Request request;
  const Digest id;            // Requests with the same id share the job.
  const Digest batch_key;     // batch_key_of() its recipe.
  const Digest group;         // Equal within a campaign for jobs that can share a batch.
  const std::uint64_t epoch;  // BinaryLookup::epoch() when it was made.
  std::shared_ptr<Campaign> campaign;

  Stage stage = Stage::ended;
  std::uint64_t burst = 0;  // Equal for live requests that arrived together.
  std::vector<std::shared_ptr<Waiter>> waiters;
  std::atomic<int> wanted = 0;  // The waiters that have not withdrawn.
  std::atomic<bool> urgent = false;
  std::atomic<int> compilers = 0;  // The tasks that are running a compiler for it.

  bool has_claim = false;
  bool skips_claim = false;  // Its owner took too long.
  bool is_translated = false;
  std::optional<Clock::Time> contested_since;
};

using JobPtr = std::shared_ptr<Job>;
using Jobs = std::vector<JobPtr>;

// A piece of a compile, which needs a job slot. Its jobs are claimed.
struct Task {
  Jobs jobs;
  // Set once the source has compiled without any entry, or for another entry.
  bool source_compiles = false;
  // Set for the second stage, which makes the one job's binary from this part of its batch.
  std::shared_ptr<const Translated> batch;
  std::size_t part = 0;
  bool has_followers = false;  // Its group has more jobs than these.

  bool is_unwanted() const {
    return std::ranges::all_of(jobs, [](const JobPtr& job) { return job->wanted == 0; });
  }
};

}  // namespace stoker::compile
