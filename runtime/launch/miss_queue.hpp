#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "base/fork.hpp"
#include "runtime/launch/kernel_compiler.hpp"
#include "runtime/launch/loaded_kernel.hpp"

namespace stoker::core {

class Ticket;

// One kernel that is to be found or compiled, and then loaded.
struct Order {
  const void* device;
  Digest id;  // Orders for one device with the same id are one job.
  compile::Request request;
  std::function<const LoadedKernel&(const Binary&)> load;
  bool known_to_miss = false;
  bool warn_on_failure = false;  // For an order that nobody will ask after.
};

// The background threads of a Runtime. Orders that arrive together are compiled together, and those
// that someone waits for go first. Threads exist only while there is work. Thread-safe; a forked
// child takes up the unfinished orders when it next asks.
class MissQueue {
 public:
  explicit MissQueue(KernelCompiler& compiler) : compiler_(compiler) {}
  ~MissQueue();  // Cancels all work of the Runtime, and waits for the threads.

  std::shared_ptr<Ticket> submit(Order order);

 private:
  friend class Ticket;
  using Clock = std::chrono::steady_clock;

  struct Job {
    Order order;
    Digest batch_key;

    std::uint64_t burst = 0;
    bool running = false;
    std::atomic<int> tickets = 0;
    std::atomic<bool> urgent = false;
    // Set before `done`.
    const LoadedKernel* kernel = nullptr;
    std::exception_ptr error;
    std::atomic<bool> done = false;
  };
  using Jobs = std::vector<std::shared_ptr<Job>>;

  struct Worker {
    std::thread thread;
    bool ended = false;
  };

  // Cheap. Starts threads for the orders that a fork has left without any.
  void resume_after_fork();
  void promote(Job& job);
  void withdraw(Job& job);
  void work(Worker& self);
  void run(const Jobs& jobs);
  void settle(Job& job, const LoadedKernel* kernel, std::exception_ptr error);

  // These are called with the mutex held.
  const Job* next_to_start() const;
  Jobs take_batch();
  void start_worker();
  void forget_workers();

  KernelCompiler& compiler_;
  std::mutex mutex_;
  std::list<std::shared_ptr<Job>> jobs_;  // Unfinished, the oldest first.
  std::unique_ptr<std::list<Worker>> workers_ = std::make_unique<std::list<Worker>>();
  std::size_t most_runs_ = 0;
  std::size_t runs_ = 0;
  bool gathering_ = false;
  std::uint64_t burst_ = 0;
  Clock::time_point last_arrival_;
  std::atomic<bool> forked_ = false;
  const ForkHook fork_hook_{{.in_child = [this] { forget_workers(); }}};
};

// One caller's share in a job: what a KernelFuture points at.
class Ticket {
 public:
  // For a kernel that is loaded already.
  explicit Ticket(const LoadedKernel& kernel) : kernel_(&kernel) {}
  Ticket(MissQueue& queue, std::shared_ptr<MissQueue::Job> job)
      : queue_(&queue), job_(std::move(job)) {}

  bool ready() const;
  // Returns ready(). Throws Cancelled if `stop` is requested first.
  bool wait_until(std::chrono::steady_clock::time_point deadline,
                  const std::stop_token& stop) const;
  // The same inside RuntimeOptions::around_wait.
  bool wait_until(std::chrono::steady_clock::time_point deadline) const;
  // Once ready.
  const LoadedKernel& result() const;
  void cancel();

 private:
  const LoadedKernel* kernel_ = nullptr;
  MissQueue* queue_ = nullptr;
  std::shared_ptr<MissQueue::Job> job_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace stoker::core
