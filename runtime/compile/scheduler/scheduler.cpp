#include "runtime/compile/scheduler/scheduler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "runtime/action/job_budget.hpp"

namespace stoker::compile {
namespace {

using namespace std::chrono_literals;

// Live requests less than this apart have arrived together. A compile takes far longer.
constexpr auto kBurstGap = 10ms;
constexpr auto kLongestBurst = 100ms;
constexpr auto kFirstNotice = 5s;
// The front end's share of a kernel's compile time, roughly.
constexpr double kFrontEndShare = 0.65;

// Carries outcomes from the workers to the thread that waits for them.
struct Inbox {
  std::mutex mutex;
  std::vector<std::pair<std::size_t, Outcome>> outcomes;
};

// What the request took when it was last compiled, with other headers or another compiler.
std::optional<double> earlier_seconds(const Request& request, cache::Cache& store) {
  for (const cache::Entry& entry : store.find(request.key).entries) {
    if (entry.has_binary()) return entry.compile_seconds;
  }
  return std::nullopt;
}

// The groups with the longest kernels go first, so that none of those ends up running by itself. A
// group that was never compiled may be the longest, and such groups keep the order of the plan.
// Neighbours in a plan tend to cost the same, so within a group the order of the keys makes batches
// more even. It is also the same in every process.
void put_in_order(std::vector<JobQueue::Arrival>& arrivals, cache::Cache& store) {
  struct Group {
    std::size_t position;
    std::optional<double> longest;
  };
  std::unordered_map<Digest, Group> groups;
  for (const auto& arrival : arrivals) groups.try_emplace(arrival.job->group, Group{groups.size()});
  for (const auto& arrival : arrivals) {
    std::optional<double>& longest = groups.at(arrival.job->group).longest;
    if (groups.size() > 1)
      longest = std::max(longest, earlier_seconds(arrival.job->request, store));
  }
  std::ranges::sort(arrivals, {}, [&](const JobQueue::Arrival& arrival) {
    const Group& group = groups.at(arrival.job->group);
    return std::tuple(group.longest.has_value(), -group.longest.value_or(0), group.position,
                      arrival.job->request.key);
  });
}

}  // namespace

Scheduler::Totals Scheduler::compile(std::span<const Request> requests,
                                     std::span<const std::size_t> misses,
                                     const BulkOptions& options) {
  if (misses.empty()) return {};
  if (options.on_progress) options.on_progress(0);
  const auto campaign =
      options.is_urgent ? live_campaign() : std::make_shared<Campaign>(tools_.store.claims(), true);
  // Other machines have the same plans, but not the same live requests.
  if (campaign->is_plan && tools_.store.has_remote())
    campaign->sharing.emplace(requests, budget(), campaign->claims, tools_.clock);

  const auto inbox = std::make_shared<Inbox>();
  std::vector<std::shared_ptr<Waiter>> waiters;
  try {
    // No worker may start on a group before all of it is queued.
    std::vector<JobQueue::Arrival> arrivals;
    for (const std::size_t index : misses) {
      waiters.push_back(std::make_shared<Waiter>(Waiter{[inbox, index](Outcome outcome) {
        const Lock lock(inbox->mutex);
        inbox->outcomes.emplace_back(index, std::move(outcome));
      }}));
      arrivals.push_back({make_job(requests[index], campaign), Job::Stage::queued, waiters.back()});
    }
    put_in_order(arrivals, tools_.store);
    queue_->add(arrivals);
    arrivals.clear();
    for (const auto& waiter : waiters) {
      if (options.is_urgent) queue_->promote(*waiter);
    }
    wake();

    double reported = 0;
    for (std::size_t done = 0; done < misses.size();) {
      const std::size_t translated = campaign->translated;
      decltype(inbox->outcomes) outcomes;
      const auto has_news = [&] {
        if (tools_.env.cancelled()) throw Cancelled();
        const Lock lock(inbox->mutex);
        outcomes.swap(inbox->outcomes);
        return !outcomes.empty() || campaign->translated > translated;
      };
      wait(has_news, Clock::Time::max(), options.stop);
      for (auto& [index, outcome] : outcomes) {
        if (auto* error = std::get_if<std::exception_ptr>(&outcome)) std::rethrow_exception(*error);
        options.on_outcome(index, std::move(outcome));
        ++done;
      }
      const double work = done + kFrontEndShare * campaign->translated;
      reported = std::clamp(work / misses.size(), reported, 1.0);
      if (options.on_progress) options.on_progress(reported);
    }
  } catch (...) {
    for (const auto& waiter : waiters) queue_->withdraw(*waiter);
    // The caller may be about to exit, which must leave no compiler or scratch file behind.
    for (const auto& waiter : waiters) {
      const JobPtr job = waiter->job.lock();
      while (job && job->wanted == 0 && job->compilers > 0) tools_.clock.sleep(1ms);
    }
    throw;
  }
  tools_.store.publish();
  return {campaign->batches, campaign->alone};
}

std::shared_ptr<Waiter> Scheduler::submit(Request request, bool known_to_miss,
                                          std::function<void(Outcome)> deliver) {
  resume_after_fork();
  auto waiter = std::make_shared<Waiter>(Waiter{std::move(deliver), true});
  add_live(std::move(request), known_to_miss ? Job::Stage::queued : Job::Stage::unseen, waiter);
  return waiter;
}

void Scheduler::add_live(Request request, Job::Stage stage, const std::shared_ptr<Waiter>& waiter) {
  const JobPtr job = make_job(std::move(request), live_campaign());
  const Clock::Time now = tools_.clock.now();
  if (now - last_arrival_.exchange(now) > kBurstGap) ++burst_;
  job->burst = burst_;
  queue_->add({{job, stage, waiter}});
  wake();
  last_arrival_ = tools_.clock.now();  // Starting a thread takes time too.
}

JobPtr Scheduler::make_job(Request request, const std::shared_ptr<Campaign>& campaign) const {
  // After a refresh(), a request must not join a compile that began before it.
  const std::uint64_t epoch = tools_.lookup.epoch();
  const Digest id = KeyBuilder("job/1")
                        .add("request", request.local_key())
                        .add("epoch", std::to_string(epoch))
                        .finish();
  const Digest batch_key = batch_key_of(request.recipe);
  const Digest group = KeyBuilder("group/1")
                           .add("batch", batch_key)
                           .add("campaign", std::to_string(campaign->serial))
                           .finish();
  return JobPtr(new Job{std::move(request), id, batch_key, group, epoch, campaign});
}

std::shared_ptr<Campaign> Scheduler::live_campaign() {
  if (const Lock lock(mutex_); auto campaign = live_.lock()) return campaign;
  auto fresh = std::make_shared<Campaign>(tools_.store.claims(), false);
  const Lock lock(mutex_);
  if (auto campaign = live_.lock()) return campaign;
  live_ = fresh;
  return fresh;
}

void Scheduler::promote(const Waiter& waiter) {
  queue_->promote(waiter);
  wake();
}

// It polls, because a condition variable that other threads waited on is useless after a fork.
bool Scheduler::wait(const std::function<bool()>& is_done, Clock::Time deadline,
                     const std::stop_token& stop) {
  const Clock::Time start = tools_.clock.now();
  std::chrono::seconds next_notice = kFirstNotice;
  for (auto pause = 50us; !is_done(); pause = std::min(2 * pause, 2000us)) {
    if (stop.stop_requested()) throw Cancelled();
    const Clock::Time now = tools_.clock.now();
    if (now >= deadline) return false;
    if (now - start >= next_notice) {
      tools_.log.info(fmt::format("still {} after {} s", queue_->activity(), next_notice.count()));
      next_notice *= 4;
    }
    tools_.clock.sleep(pause);
  }
  return true;
}

void Scheduler::wake() {
  const std::size_t jobs = budget();
  if (!queue_->needs_worker(jobs)) return;
  try {
    threads_.start([this, jobs] {
      Worker(tools_, *queue_, jobs, [this] { wake(); }, [this] { wait_for_burst(); }).run();
    });
  } catch (const Error&) {
    if (!queue_->forget_worker()) throw;  // Otherwise fewer threads will do.
  }
}

void Scheduler::wait_for_burst() {
  Clock& clock = tools_.clock;
  const Clock::Time deadline = clock.now() + kLongestBurst;
  while (clock.now() < std::min(deadline, last_arrival_.load() + kBurstGap)) clock.sleep(1ms);
}

std::size_t Scheduler::budget() {
  if (budget_ == 0) budget_ = action::job_budget(tools_.env.settings);
  return budget_;
}

// The old queue is left as it is, since it holds the claims and the state of the parent's workers.
void Scheduler::start_over_in_child() {
  live_.reset();
  if (queue_->is_idle()) return;
  for (auto& waiter : queue_->background_waiters()) left_by_fork_.push_back(std::move(waiter));
  [[maybe_unused]] const JobQueue* abandoned = queue_.release();
  queue_ = std::make_unique<JobQueue>();
  forked_ = true;
}

void Scheduler::resume_after_fork() {
  if (!forked_.load(std::memory_order_relaxed) || !forked_.exchange(false)) return;
  decltype(left_by_fork_) waiters;
  {
    const Lock lock(mutex_);
    waiters.swap(left_by_fork_);
  }
  for (auto& [request, waiter] : waiters) add_live(std::move(request), Job::Stage::unseen, waiter);
}

}  // namespace stoker::compile
