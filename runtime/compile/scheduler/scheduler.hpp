#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

#include "base/fork.hpp"
#include "base/threads.hpp"
#include "runtime/compile/outcome.hpp"
#include "runtime/compile/scheduler/worker.hpp"

namespace stoker::compile {

// Runs every compile of a Runtime, for live requests and for plans alike:
//
//   look up -> claim the key -> wait for a job slot -> translate the batch -> assemble -> store
//
// Equal requests share one job, requests that arrive together share a batch, and those that a
// caller waits for go first. A key that another process has claimed is left to that process.
// Threads exist only while there is work. Thread-safe. A forked child takes up the unfinished
// background requests when it next uses the scheduler.
class Scheduler {
 public:
  struct BulkOptions {
    // Both are called on the calling thread. `fraction` is the share of the compiling that is done.
    OnOutcome on_outcome;
    std::function<void(double fraction)> on_progress;
    std::stop_token stop;
    // Set for a live request, which goes ahead of plans.
    bool is_urgent = false;
  };

  struct Totals {
    std::uint64_t batches = 0;
    std::uint64_t alone = 0;
  };

  // The owner must cancel the work and join the threads before it destroys the scheduler.
  Scheduler(const WorkerTools& tools, Threads& threads) : tools_(tools), threads_(threads) {}

  // Compiles the `misses` among distinct requests, and returns when each has its outcome. Trouble
  // that is not one kernel's fault is thrown, such as ToolchainError and Cancelled.
  Totals compile(std::span<const Request> requests, std::span<const std::size_t> misses,
                 const BulkOptions& options);

  // Finds or compiles one request in the background. `deliver` is as in Waiter.
  std::shared_ptr<Waiter> submit(Request request, bool known_to_miss,
                                 std::function<void(Outcome)> deliver);
  // Lets the request go ahead of background work.
  void promote(const Waiter& waiter);
  // The compiler is stopped if nobody else wants the kernel.
  void withdraw(Waiter& waiter) {
    resume_after_fork();
    queue_->withdraw(waiter);
  }

  // Returns whether `is_done` came true before the deadline. A long wait says what holds it up.
  // Throws Cancelled if `stop` is requested.
  bool wait(const std::function<bool()>& is_done, Clock::Time deadline,
            const std::stop_token& stop);
  // Starts threads for the requests that a fork has left without any. Cheap.
  void resume_after_fork();

 private:
  std::shared_ptr<Campaign> live_campaign();
  JobPtr make_job(Request request, const std::shared_ptr<Campaign>& campaign) const;
  void add_live(Request request, Job::Stage stage, const std::shared_ptr<Waiter>& waiter);
  void wake();
  void wait_for_burst();
  std::size_t budget();
  void start_over_in_child();

  const WorkerTools tools_;
  Threads& threads_;
  std::unique_ptr<JobQueue> queue_ = std::make_unique<JobQueue>();
  std::atomic<std::size_t> budget_ = 0;
  std::atomic<std::uint64_t> burst_ = 0;
  std::atomic<Clock::Time> last_arrival_{};

  std::mutex mutex_;  // Guards the next two.
  std::weak_ptr<Campaign> live_;
  std::vector<std::pair<Request, std::shared_ptr<Waiter>>> left_by_fork_;
  std::atomic<bool> forked_ = false;
  const ForkHook fork_hook_{{.in_child = [this] { start_over_in_child(); }}};
};

}  // namespace stoker::compile
