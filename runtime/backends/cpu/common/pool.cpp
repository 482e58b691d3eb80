#include "runtime/backends/cpu/common/pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace stoker::backends::cpu {
namespace {

// Idle threads spin for a while: launches come in bursts, and waking a thread takes longer than a
// small kernel does.
template <typename Condition>
void spin_briefly(Condition done) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(50);
  while (!done() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
}

}  // namespace

class Pool::Crew {
 public:
  ~Crew() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    posted_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void share(unsigned helpers, const std::function<void()>& work) {
    Job job{work, helpers};
    std::unique_lock lock(mutex_);
    grow(helpers);
    jobs_.push_back(&job);
    has_jobs_ = true;
    lock.unlock();
    for (unsigned i = 0; i < helpers; ++i) posted_.notify_one();

    work();

    lock.lock();
    withdraw(job);
    const auto done = [&] { return job.running == 0; };
    lock.unlock();
    spin_briefly(done);
    lock.lock();
    finished_.wait(lock, done);
  }

 private:
  struct Job {
    const std::function<void()>& work;
    unsigned wanted;
    std::atomic<unsigned> running{0};
  };

  void grow(unsigned count) {
    if (threads_.size() >= count) return;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      while (threads_.size() < count) threads_.emplace_back([this] { serve(); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void withdraw(Job& job) {
    std::erase(jobs_, &job);
    has_jobs_ = !jobs_.empty();
  }

  void serve() {
    for (;;) {
      spin_briefly([this] { return has_jobs_.load(); });
      std::unique_lock lock(mutex_);
      if (stopping_) return;
      if (jobs_.empty()) {
        posted_.wait(lock);
        continue;
      }
      Job& job = *jobs_.front();
      ++job.running;
      if (--job.wanted == 0) withdraw(job);
      lock.unlock();
      job.work();
      lock.lock();
      if (--job.running == 0) finished_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  std::vector<Job*> jobs_;
  std::atomic<bool> has_jobs_{false};
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

unsigned core_count() {
  cpu_set_t set;
  if (::sched_getaffinity(0, sizeof(set), &set) == 0) return CPU_COUNT(&set);
  return std::max(1U, std::thread::hardware_concurrency());
}

Pool::Pool(unsigned threads)
    : threads_(threads), crew_(std::make_unique<Crew>()), hook_({.in_child = [this] {
        // A forked child has none of the threads, so it must neither use nor join them.
        [[maybe_unused]] const Crew* abandoned = crew_.release();
        crew_ = std::make_unique<Crew>();
      }}) {}

Pool::~Pool() = default;

void Pool::share(unsigned helpers, const std::function<void()>& work) {
  helpers = std::min(helpers, threads_);
  if (helpers == 0) return work();
  crew_->share(helpers, work);
}

}  // namespace stoker::backends::cpu
