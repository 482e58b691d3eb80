#include "runtime/launch/miss_queue.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>
#include <unordered_map>

#include "runtime/action/job_budget.hpp"
#include "runtime/backends/backend.hpp"

namespace stoker::core {
namespace {

using namespace std::chrono_literals;

// Orders less than this apart have arrived together. A compile takes far longer.
constexpr auto kGap = 10ms;
constexpr auto kLongestGathering = 100ms;
// A caller waits for the whole of a batch's front end, so few others may ride along.
constexpr std::size_t kLargestUrgentBatch = 16;

std::size_t batch_limit_of(const compile::Recipe& recipe, const Settings& settings) {
  try {
    return recipe.entry.empty()
               ? 1
               : backends::backend_for(recipe.target).find_toolchain(settings)->batch_limit();
  } catch (const std::exception&) {
    return 1;  // The store may still have it; if not, the compile says what is missing.
  }
}

}  // namespace

MissQueue::~MissQueue() {
  compiler_.context.cancelled = true;
  std::list<Worker> workers;
  {
    const Lock lock(mutex_);
    workers.swap(*workers_);
  }
  for (Worker& worker : workers) worker.thread.join();
}

std::shared_ptr<Ticket> MissQueue::submit(Order order) {
  const Lock lock(mutex_);
  auto job = std::ranges::find_if(jobs_, [&](const auto& other) {
    return other->order.device == order.device && other->order.id == order.id;
  });
  if (job == jobs_.end()) {
    if (Clock::now() - last_arrival_ > kGap) ++burst_;
    const Digest batch_key = compile::batch_key_of(order.request.recipe);
    job = jobs_.emplace(
        jobs_.end(), new Job{.order = std::move(order), .batch_key = batch_key, .burst = burst_});
  }
  ++(*job)->tickets;
  start_worker();
  last_arrival_ = Clock::now();
  return std::make_shared<Ticket>(*this, *job);
}

void MissQueue::resume_after_fork() {
  if (!forked_.load(std::memory_order_relaxed) || !forked_.exchange(false)) return;
  const Lock lock(mutex_);
  start_worker();
}

void MissQueue::promote(Job& job) {
  job.urgent = true;
  const Lock lock(mutex_);
  start_worker();
}

void MissQueue::withdraw(Job& job) {
  const Lock lock(mutex_);
  if (--job.tickets == 0 && !job.running)
    jobs_.remove_if([&](const auto& other) { return other.get() == &job; });
}

// An urgent job may start beside as many background runs, which then stand back at the job slots.
const MissQueue::Job* MissQueue::next_to_start() const {
  const Job* oldest = nullptr;
  for (const auto& job : jobs_) {
    if (job->running) continue;
    if (job->urgent) return runs_ == 0 || runs_ < 2 * most_runs_ ? job.get() : nullptr;
    if (oldest == nullptr) oldest = job.get();
  }
  return runs_ == 0 || runs_ < most_runs_ ? oldest : nullptr;
}

void MissQueue::start_worker() {
  if (gathering_ || next_to_start() == nullptr) return;
  if (compiler_.context.cancelled) return;  // Tickets then see the cancellation themselves.
  workers_->remove_if([](Worker& worker) {
    if (worker.ended) worker.thread.join();
    return worker.ended;
  });
  Worker& worker = workers_->emplace_back();
  try {
    worker.thread = std::thread([this, &worker] { work(worker); });
  } catch (const std::system_error& error) {
    workers_->pop_back();
    if (workers_->empty())
      throw Error(fmt::format("cannot start a thread to compile on: {}", error.what()));
    return;
  }
  gathering_ = true;
}

MissQueue::Jobs MissQueue::take_batch() {
  const Job* first = next_to_start();
  if (first == nullptr) return {};
  const bool urgent = first->urgent;
  const std::size_t batch_limit = batch_limit_of(first->order.request.recipe, compiler_.settings);
  Jobs batch;
  const auto take = [&](std::size_t limit, auto wanted) {
    for (const auto& job : jobs_) {
      if (batch.size() >= std::min(limit, batch_limit) || job->running ||
          job->batch_key != first->batch_key || !wanted(*job))
        continue;
      job->running = true;
      batch.push_back(job);
    }
  };
  take(batch_limit, [&](const Job& job) { return job.urgent || !urgent; });
  take(kLargestUrgentBatch, [&](const Job& job) { return job.burst == first->burst; });
  return batch;
}

void MissQueue::work(Worker& self) {
  const Settings& settings = compiler_.settings;
  const std::size_t most_runs = action::job_budget(settings);
  for (const auto deadline = Clock::now() + kLongestGathering; Clock::now() < deadline;) {
    std::this_thread::sleep_for(1ms);
    const Lock lock(mutex_);
    if (Clock::now() - last_arrival_ > kGap) break;
  }

  for (bool is_first = true;; is_first = false) {
    Jobs batch;
    {
      const Lock lock(mutex_);
      most_runs_ = most_runs;
      if (is_first) gathering_ = false;
      if (!is_first) --runs_;
      // While another worker gathers, what is queued is its to take.
      if (!gathering_ && !compiler_.context.cancelled) batch = take_batch();
      self.ended = batch.empty();
      if (self.ended) return;
      ++runs_;
      start_worker();
    }
    run(batch);
  }
}

void MissQueue::run(const Jobs& jobs) {
  // Orders for several devices, or for several kernels of one source, want the same binary.
  std::vector<compile::Request> requests;
  std::vector<Jobs> takers;
  std::unordered_map<Digest, std::size_t> index_of;
  std::size_t unseen = 0;
  for (const bool known_to_miss : {false, true}) {
    for (const auto& job : jobs) {
      if (job->order.known_to_miss != known_to_miss) continue;
      const auto [item, is_new] = index_of.emplace(job->order.request.local_key(), requests.size());
      if (is_new) requests.push_back(job->order.request);
      (is_new ? takers.emplace_back() : takers[item->second]).push_back(job);
    }
    if (!known_to_miss) unseen = requests.size();
  }

  const auto any_open = [&](auto test) {
    return std::ranges::any_of(jobs, [&](const auto& job) { return !job->done && test(*job); });
  };
  const compile::BuildOptions options{
      .on_outcome =
          [&](std::size_t index, const compile::Outcome& outcome) {
            for (const auto& job : takers[index]) {
              try {
                settle(*job, &job->order.load(compiler_.accept(requests[index], outcome)), nullptr);
              } catch (...) {
                settle(*job, nullptr, std::current_exception());
              }
            }
          },
      .should_stop = [&] { return !any_open([](const Job& job) { return job.tickets > 0; }); },
      .is_urgent = [&] { return any_open([](const Job& job) { return job.urgent.load(); }); }};
  try {
    compile::Batch misses =
        unseen > 0 ? compiler_.look_up({requests.data(), unseen}, options) : compile::Batch();
    for (std::size_t i = unseen; i < requests.size(); ++i) misses.push_back(i);
    compile::build(requests, misses, options, compiler_.lookup, compiler_.context);
  } catch (const Cancelled&) {
    // A job that has found a new taker meanwhile starts over.
    const Lock lock(mutex_);
    for (const auto& job : jobs) job->running = false;
    jobs_.remove_if([](const auto& job) { return job->tickets == 0 && !job->running; });
  } catch (...) {
    for (const auto& job : jobs) {
      if (!job->done) settle(*job, nullptr, std::current_exception());
    }
  }
}

void MissQueue::settle(Job& job, const LoadedKernel* kernel, std::exception_ptr error) {
  if (error && job.order.warn_on_failure) {
    try {
      std::rethrow_exception(error);
    } catch (const std::exception& cause) {
      compiler_.context.log(LogLevel::warning, fmt::format("{} stays on its fallback: {}",
                                                           job.order.request.name(), cause.what()));
    }
  }
  const Lock lock(mutex_);
  job.kernel = kernel;
  job.error = std::move(error);
  job.done = true;
  jobs_.remove_if([&](const auto& other) { return other.get() == &job; });
}

// The parent's threads are not here. Their objects can be neither joined nor destroyed.
void MissQueue::forget_workers() {
  if (workers_->empty()) return;
  [[maybe_unused]] const auto* abandoned = workers_.release();
  workers_ = std::make_unique<std::list<Worker>>();
  for (const auto& job : jobs_) job->running = false;
  runs_ = 0;
  gathering_ = false;
  forked_ = true;
}

bool Ticket::ready() const {
  if (kernel_ != nullptr || cancelled_ || job_->done) return true;
  queue_->resume_after_fork();
  return queue_->compiler_.context.cancelled;
}

// It polls, because a condition variable that others waited on is useless after a fork.
bool Ticket::wait_until(std::chrono::steady_clock::time_point deadline,
                        const std::stop_token& stop) const {
  if (ready()) return true;
  compile::Context& context = queue_->compiler_.context;
  const action::Span span(context.trace, "wait", job_->order.request.name(), &context.wait_seconds);
  queue_->promote(*job_);
  for (auto pause = 50us; !ready(); pause = std::min(2 * pause, 2000us)) {
    if (stop.stop_requested()) throw Cancelled();
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

bool Ticket::wait_until(std::chrono::steady_clock::time_point deadline) const {
  bool is_ready = ready();
  if (!is_ready)
    queue_->compiler_.may_wait(
        [&](const std::stop_token& stop) { is_ready = wait_until(deadline, stop); });
  return is_ready;
}

const LoadedKernel& Ticket::result() const {
  if (kernel_ != nullptr) return *kernel_;
  if (cancelled_ || !job_->done) throw Cancelled();
  if (job_->error) std::rethrow_exception(job_->error);
  return *job_->kernel;
}

void Ticket::cancel() {
  if (!ready() && !cancelled_.exchange(true)) queue_->withdraw(*job_);
}

}  // namespace stoker::core
