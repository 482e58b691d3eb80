#include "runtime/compile/scheduler/worker.hpp"

#include <utility>

namespace stoker::compile {

void Worker::run() {
  using Step = JobQueue::Step;
  for (std::optional<Step> step; (step = queue_.next_step(step, budget_));) {
    try {
      wake_();
      if (step->kind == Step::prepare) prepare(step->group);
      if (step->kind == Step::compile) compile();
      if (step->kind == Step::watch) watch();
      if (tools_.env.cancelled()) throw Cancelled();
    } catch (const Cancelled&) {
      if (tools_.env.cancelled()) {
        own(queue_.take_all());
        end_all(std::current_exception());
      }
      // A job that has found a new waiter since it was given up starts over.
      while (!owned_.empty()) put_back(JobPtr(*owned_.begin()), Job::Stage::queued);
    } catch (...) {
      end_all(std::current_exception());
    }
  }
  // A caller that blocks publishes for itself, before it returns.
  if (ended_background_job_) tools_.store.publish();
}

Jobs Worker::own(Jobs jobs) {
  owned_.insert(jobs.begin(), jobs.end());
  return jobs;
}

void Worker::give_up(const JobPtr& job, const std::optional<std::string>& failure) {
  owned_.erase(job);
  if (std::exchange(job->is_translated, false)) --job->campaign->translated;
  if (std::exchange(job->has_claim, false)) job->campaign->release(job->request.key, failure);
}

void Worker::put_back(const JobPtr& job, Job::Stage stage) {
  give_up(job);
  queue_.put_back(job, stage);
}

void Worker::add_task(Task task, bool first) {
  for (const JobPtr& job : task.jobs) owned_.erase(job);
  queue_.add_task(std::move(task), first);
}

void Worker::end(const JobPtr& job, Outcome outcome, const std::optional<std::string>& failure) {
  give_up(job, failure);
  const auto waiters = queue_.end(job);
  for (const auto& waiter : waiters) {
    ended_background_job_ |= waiter->is_background;
    waiter->deliver(outcome);
    // The others did not cause the compile.
    if (auto* artifact = std::get_if<Artifact>(&outcome)) artifact->was_compiled = false;
  }
  queue_.forget(job);
}

void Worker::end_all(const std::exception_ptr& error) {
  while (!owned_.empty()) end(JobPtr(*owned_.begin()), error);
}

void Worker::sleep(Clock::Duration pause) const {
  if (tools_.env.cancelled()) throw Cancelled();
  tools_.clock.sleep(pause);
}

}  // namespace stoker::compile
