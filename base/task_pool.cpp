#include "base/task_pool.hpp"

#include <system_error>
#include <utility>

namespace stoker {

void TaskPool::add(Task task, bool first) {
  const std::lock_guard lock(mutex_);
  tasks_.insert(first ? tasks_.begin() : tasks_.end(), std::move(task));
  changed_.notify_one();
}

void TaskPool::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return error_ || !tasks_.empty() || running_ == 0; });
    if (error_ || tasks_.empty()) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    ++running_;
    if (!tasks_.empty() && running_ > threads_.size() && threads_.size() + 1 < most_threads_) {
      try {
        threads_.emplace_back([this] { work(); });
      } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
      }
    }
    lock.unlock();
    std::exception_ptr error;
    try {
      std::exchange(task, nullptr)();
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (!error_) error_ = error;
    --running_;
    changed_.notify_all();
  }
}

void TaskPool::run() {
  work();
  // No thread is added from here on: either no task is left, or none may start.
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
  if (error_) std::rethrow_exception(error_);
}

}  // namespace stoker
