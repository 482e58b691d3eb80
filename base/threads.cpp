#include "base/threads.hpp"

#include <fmt/core.h>

#include <system_error>

#include <stoker/error.hpp>

namespace stoker {

void Threads::start(std::function<void()> work) {
  std::list<Thread> ended;
  try {
    const Lock lock(mutex_);
    std::list<Thread> added(1);
    added.front().thread = std::thread([work = std::move(work), &self = added.front()] {
      work();
      self.ended = true;
    });
    for (auto next = threads_.begin(); next != threads_.end();) {
      if (const auto thread = next++; thread->ended) ended.splice(ended.end(), threads_, thread);
    }
    threads_.splice(threads_.end(), added);
  } catch (const std::system_error& error) {
    throw Error(fmt::format("cannot start a thread: {}", error.what()));
  }
  for (Thread& thread : ended) thread.thread.join();
}

void Threads::join() {
  while (true) {
    std::list<Thread> threads;
    {
      const Lock lock(mutex_);
      if (threads_.empty()) return;
      threads.swap(threads_);
    }
    for (Thread& thread : threads) thread.thread.join();
  }
}

// The parent's threads do not exist here, so their objects can be neither joined nor destroyed.
void Threads::forget_in_child() {
  static std::list<Thread>& abandoned = *new std::list<Thread>;
  abandoned.splice(abandoned.end(), threads_);
}

}  // namespace stoker
