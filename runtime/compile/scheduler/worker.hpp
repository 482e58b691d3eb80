#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>

#include "base/clock.hpp"
#include "cache/cache.hpp"
#include "runtime/action/log.hpp"
#include "runtime/compile/binary_lookup.hpp"
#include "runtime/compile/metrics.hpp"
#include "runtime/compile/scheduler/queue.hpp"
#include "runtime/compile/stages.hpp"

namespace stoker::compile {

// What the scheduler's threads work with. All of it outlives the scheduler.
struct WorkerTools {
  const ProcessEnv& env;  // Its `cancelled` ends all work.
  const action::Log& log;
  Metrics& metrics;
  cache::Cache& store;
  BinaryLookup& lookup;
  Stages& stages;
  Clock& clock;
};

// One thread of the scheduler. It moves jobs forward one step at a time, and holds no lock while
// it does. Whatever job it takes, it puts back or ends, so every waiter gets an answer.
class Worker {
 public:
  // `wake` starts another worker if there is work for one. `wait_for_burst` returns when live
  // requests have stopped arriving.
  Worker(const WorkerTools& tools, JobQueue& queue, std::size_t budget, std::function<void()> wake,
         std::function<void()> wait_for_burst)
      : tools_(tools),
        queue_(queue),
        budget_(budget),
        wake_(std::move(wake)),
        wait_for_burst_(std::move(wait_for_burst)) {}

  // Returns when the queue has no step for it.
  void run();

 private:
  // Looking up and claiming: claiming.cpp.
  void prepare(const Digest& group);
  void look_up(const Jobs& jobs);
  std::size_t batch_size(const JobQueue::Backlog& backlog);
  static const Toolchain& toolchain_for(const Request& first, std::size_t count,
                                        FreshnessChecker& checker);
  void claim_batch(const Digest& group, const JobQueue::Backlog& backlog, std::size_t size);
  bool pass_gate(Campaign& campaign, const Digest& gate);
  Jobs end_those_stored(Jobs jobs);
  void watch();
  void keep_waiting(const Jobs& jobs);
  void fail(const JobPtr& job, const std::string& diagnostics);
  bool inherit_failure(const JobPtr& job);

  // Compiling: compiling.cpp.
  void compile();
  Task wait_for_task(std::optional<cache::JobSlot>& slot);
  void translate(const Task& task, const ProcessEnv& env);
  std::shared_ptr<const Translated> run_front_end(const Task& task,
                                                  std::span<const std::string> entries,
                                                  const ProcessEnv& env);
  void narrow(const Task& task, const CompileError& error, const ProcessEnv& env);
  void assemble(const JobPtr& job, const Translated& batch, std::size_t part,
                const ProcessEnv& env);

  // Taking and giving up jobs: worker.cpp.
  Jobs own(Jobs jobs);
  void give_up(const JobPtr& job, const std::optional<std::string>& failure = {});
  void put_back(const JobPtr& job, Job::Stage stage);
  void add_task(Task task, bool first);
  void end(const JobPtr& job, Outcome outcome, const std::optional<std::string>& failure = {});
  void end_all(const std::exception_ptr& error);
  void sleep(Clock::Duration pause) const;

  const WorkerTools& tools_;
  JobQueue& queue_;
  const std::size_t budget_;
  const std::function<void()> wake_;
  const std::function<void()> wait_for_burst_;

  std::unordered_set<JobPtr> owned_;
  Clock::Duration watch_pause_{};
  bool ended_background_job_ = false;
};

}  // namespace stoker::compile
