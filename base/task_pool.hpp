#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace stoker {

// Runs tasks that may add more, on the calling thread and on as many others as there is work for.
// It lives within one call, so a forked child never meets it.
class TaskPool {
 public:
  using Task = std::function<void()>;

  explicit TaskPool(std::size_t most_threads) : most_threads_(most_threads) {}

  void add_last(Task task) { add(std::move(task), false); }
  void add_first(Task task) { add(std::move(task), true); }

  // Returns when no task is left. After a task throws no other starts, and run() throws the same.
  void run();

 private:
  void add(Task task, bool first);
  void work();

  const std::size_t most_threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  std::vector<std::thread> threads_;
  std::size_t running_ = 0;
  std::exception_ptr error_;
};

// Calls `prepare(i)` for each i below `count` on up to `threads` threads, and `use(i)` after it, in
// order, on the calling thread. Only a few items are prepared ahead. Throws what either throws.
void prepare_ahead(std::size_t count, std::size_t threads,
                   const std::function<void(std::size_t)>& prepare,
                   const std::function<void(std::size_t)>& use);

}  // namespace stoker
