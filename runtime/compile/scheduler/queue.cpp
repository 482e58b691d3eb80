#include "runtime/compile/scheduler/queue.hpp"

#include <algorithm>

#include "base/fork.hpp"

namespace stoker::compile {
namespace {

using Stage = Job::Stage;

// A caller waits for the whole front end of its batch, so only a few others may share that batch.
constexpr std::size_t kLargestUrgentBatch = 16;

bool is_queued(const JobPtr& job) { return job->stage == Stage::queued; }

bool is_urgent(const Task& task) {
  return std::ranges::any_of(task.jobs, [](const JobPtr& job) { return job->urgent.load(); });
}

bool needs_no_slot(const Task& task) {
  return task.is_unwanted() || task.jobs.front()->campaign->skips_slots;
}

void skip_gone(std::deque<JobPtr>& jobs) {
  while (!jobs.empty() && !is_queued(jobs.front())) jobs.pop_front();
}

}  // namespace

void JobQueue::add(const std::vector<Arrival>& arrivals) {
  const Lock lock(mutex_);
  for (const auto& [job, stage, waiter] : arrivals) {
    const auto [item, is_new] = jobs_.emplace(job->id, job);
    item->second->waiters.push_back(waiter);
    ++item->second->wanted;
    waiter->job = item->second;
    if (is_new) file(job, stage);
  }
}

void JobQueue::promote(const Waiter& waiter) {
  const Lock lock(mutex_);
  const JobPtr job = waiter.job.lock();
  if (!job || job->urgent.exchange(true) || !is_queued(job)) return;
  groups_.at(job->group).urgent.push_back(job);
  line_up(job->group);
}

void JobQueue::withdraw(Waiter& waiter) {
  // Ending a campaign may talk to a server, so the last reference to it outlives the lock.
  std::shared_ptr<Campaign> campaign;
  const Lock lock(mutex_);
  const JobPtr job = waiter.job.lock();
  if (std::exchange(waiter.withdrawn, true) || !job || --job->wanted > 0) return;
  if (job->stage != Stage::unseen && job->stage != Stage::queued) return;
  campaign = job->campaign;
  drop(job);
  line_up(job->group);
}

void JobQueue::set_stage(Job& job, Stage stage) {
  if (job.stage == Stage::queued) --job.campaign->untried;
  if (stage == Stage::queued) ++job.campaign->untried;
  job.stage = stage;
}

void JobQueue::drop(const JobPtr& job) {
  set_stage(*job, Stage::ended);
  jobs_.erase(job->id);
  job->campaign = nullptr;
}

void JobQueue::file(const JobPtr& job, Stage stage) {
  set_stage(*job, stage);
  if (stage == Stage::contested) return contested_.push_back(job);
  const auto [item, is_new] = groups_.try_emplace(job->group);
  Group& group = item->second;
  if (is_new) group = {.serial = next_serial_++, .is_plan = job->campaign->is_plan};
  if (stage == Stage::unseen) {
    group.unseen.push_back(job);
  } else {
    if (job->urgent) group.urgent.push_back(job);
    group.queued.push_back(job);
    group.size = group.queued.size();
  }
  line_up(job->group);
}

// Gives the group its place in the line after any change, or removes it if it is empty.
void JobQueue::line_up(const Digest& key) {
  Group& group = groups_.at(key);
  if (group.place) line_.erase(*std::exchange(group.place, std::nullopt));
  if (group.is_prepared) return;
  skip_gone(group.urgent);
  skip_gone(group.queued);
  if (group.unseen.empty() && group.queued.empty()) {
    groups_.erase(key);
    return;
  }
  const Rank rank = !group.unseen.empty()   ? Rank::unseen
                    : !group.urgent.empty() ? Rank::urgent
                    : group.is_plan         ? Rank::plan
                                            : Rank::live;
  line_.emplace(group.place.emplace(rank, group.serial), key);
}

std::optional<JobQueue::Step> JobQueue::choose(std::size_t budget) const {
  if (!line_.empty() && steps_[Step::prepare] < 2 * budget) {
    const auto& [place, group] = *line_.begin();
    // A key is claimed only when its compile can start soon. Until then another process may take
    // it, and more requests may join its batch.
    const std::size_t ahead =
        place.first == Rank::unseen ? 0
        : place.first == Rank::urgent
            ? std::ranges::count_if(tasks_, is_urgent)
            : steps_[Step::prepare] + tasks_.size() + steps_[Step::compile] - without_task_;
    if (ahead < budget) return Step{Step::prepare, group};
  }
  if (tasks_.size() > without_task_ && steps_[Step::compile] < budget) return Step{Step::compile};
  if (!contested_.empty() && steps_[Step::watch] == 0) return Step{Step::watch};
  return std::nullopt;
}

bool JobQueue::needs_worker(std::size_t budget) {
  const Lock lock(mutex_);
  if (is_starting_worker_ || !choose(budget)) return false;
  return is_starting_worker_ = true;
}

bool JobQueue::forget_worker() {
  const Lock lock(mutex_);
  is_starting_worker_ = false;
  return steps_ != decltype(steps_){};
}

std::optional<JobQueue::Step> JobQueue::next_step(const std::optional<Step>& last,
                                                  std::size_t budget) {
  const Lock lock(mutex_);
  if (!last) is_starting_worker_ = false;
  if (last) --steps_[last->kind];
  if (last && last->kind == Step::prepare) {
    groups_.at(last->group).is_prepared = false;
    line_up(last->group);
  }
  const std::optional<Step> step = choose(budget);
  if (!step) return step;
  ++steps_[step->kind];
  if (step->kind == Step::compile) ++without_task_;
  if (step->kind == Step::prepare) {
    groups_.at(step->group).is_prepared = true;
    line_up(step->group);
  }
  return step;
}

Jobs JobQueue::take_unseen(const Digest& group) {
  const Lock lock(mutex_);
  Jobs jobs = std::exchange(groups_.at(group).unseen, {});
  std::erase_if(jobs, [](const JobPtr& job) { return job->stage != Stage::unseen; });
  for (const JobPtr& job : jobs) set_stage(*job, Stage::taken);
  return jobs;
}

JobQueue::Backlog JobQueue::backlog(const Digest& group) {
  const Lock lock(mutex_);
  Group& lists = groups_.at(group);
  skip_gone(lists.urgent);
  skip_gone(lists.queued);
  if (lists.queued.empty()) return {};
  return {lists.queued.front(), lists.queued.front()->campaign, lists.size, !lists.urgent.empty()};
}

Jobs JobQueue::take_queued(const Digest& group, std::size_t count) {
  const Lock lock(mutex_);
  Jobs jobs;
  std::deque<JobPtr>& queued = groups_.at(group).queued;
  for (skip_gone(queued); jobs.size() < count && !queued.empty(); skip_gone(queued))
    set_stage(*jobs.emplace_back(queued.front()), Stage::taken);
  return jobs;
}

Jobs JobQueue::take_urgent(const Digest& group, std::size_t count) {
  const Lock lock(mutex_);
  Jobs jobs;
  Group& lists = groups_.at(group);
  for (skip_gone(lists.urgent); jobs.size() < count && !lists.urgent.empty();
       skip_gone(lists.urgent))
    set_stage(*jobs.emplace_back(lists.urgent.front()), Stage::taken);
  if (jobs.empty() || lists.is_plan) return jobs;
  for (const JobPtr& job : lists.queued) {
    if (jobs.size() >= std::min(count, kLargestUrgentBatch)) break;
    if (is_queued(job) && job->burst == jobs.front()->burst)
      set_stage(*jobs.emplace_back(job), Stage::taken);
  }
  return jobs;
}

Jobs JobQueue::take_contested() {
  const Lock lock(mutex_);
  Jobs jobs;
  // Asking for a key may cost a round trip, so a plan first does all that it can do by itself.
  std::erase_if(contested_, [&](const JobPtr& job) {
    if (job->campaign->is_plan && !job->urgent && job->wanted > 0 && job->campaign->has_own_work())
      return false;
    set_stage(*jobs.emplace_back(job), Stage::taken);
    return true;
  });
  return jobs;
}

std::optional<Task> JobQueue::take_task(bool has_slot) {
  const Lock lock(mutex_);
  auto next = std::ranges::find_if(tasks_, has_slot ? is_urgent : needs_no_slot);
  if (has_slot && next == tasks_.end()) next = tasks_.begin();
  if (next == tasks_.end() && !tasks_.empty()) return std::nullopt;
  --without_task_;
  if (tasks_.empty()) return Task{};
  Task task = std::move(*next);
  tasks_.erase(next);
  last_task_ = name_of(task.jobs.front()->request, task.jobs.size());
  return task;
}

Jobs JobQueue::take_all() {
  const Lock lock(mutex_);
  Jobs jobs;
  for (const Task& task : std::exchange(tasks_, {}))
    jobs.insert(jobs.end(), task.jobs.begin(), task.jobs.end());
  contested_.clear();
  for (auto& [key, group] : groups_) group.unseen.clear();
  for (const auto& [id, job] : jobs_) {
    if (job->stage != Stage::taken) set_stage(*jobs.emplace_back(job), Stage::taken);
  }
  return jobs;
}

void JobQueue::put_back(const JobPtr& job, Stage stage) {
  const std::shared_ptr<Campaign> campaign = job->campaign;  // As in withdraw().
  const Lock lock(mutex_);
  if (job->wanted == 0 && stage != Stage::contested) return drop(job);
  file(job, stage);
}

void JobQueue::add_task(Task task, bool first) {
  if (task.jobs.empty()) return;
  const Lock lock(mutex_);
  tasks_.insert(first ? tasks_.begin() : tasks_.end(), std::move(task));
}

std::vector<std::shared_ptr<Waiter>> JobQueue::end(const JobPtr& job) {
  const std::shared_ptr<Campaign> campaign = job->campaign;  // As in withdraw().
  const Lock lock(mutex_);
  drop(job);
  ending_.insert(job);
  std::vector<std::shared_ptr<Waiter>> waiters = job->waiters;
  std::erase_if(waiters, [](const auto& waiter) { return waiter->withdrawn; });
  return waiters;
}

void JobQueue::forget(const JobPtr& job) {
  const Lock lock(mutex_);
  ending_.erase(job);
}

std::string JobQueue::activity() {
  const Lock lock(mutex_);
  if (steps_[Step::compile] > without_task_) return "compiling " + last_task_;
  if (without_task_ > 0) return "waiting for a job slot, since other processes hold all of them";
  if (steps_[Step::prepare] > 0) return "examining the compiler and the cache";
  return "waiting for another process that compiles the same kernel";
}

bool JobQueue::is_idle() const {
  return jobs_.empty() && !is_starting_worker_ && steps_ == decltype(steps_){};
}

std::vector<std::pair<Request, std::shared_ptr<Waiter>>> JobQueue::background_waiters() const {
  std::vector<std::pair<Request, std::shared_ptr<Waiter>>> result;
  const auto collect = [&](const JobPtr& job) {
    for (const auto& waiter : job->waiters) {
      if (waiter->is_background && !waiter->withdrawn) result.emplace_back(job->request, waiter);
    }
  };
  for (const auto& [id, job] : jobs_) collect(job);
  for (const JobPtr& job : ending_) collect(job);
  return result;
}

}  // namespace stoker::compile
