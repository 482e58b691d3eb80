#pragma once

#include <exception>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fork.hpp"

namespace stoker::cache {

// Keeps the first message of each kind until the caller holds no lock. Thread-safe.
class Warnings {
 public:
  enum class Kind {
    no_directory,
    unreadable,
    damaged,
    foreign,
    not_stored,
    not_published,
    not_fetched,
    remote,
    untrusted
  };

  explicit Warnings(std::function<void(const std::string&)> sink) : sink_(std::move(sink)) {}

  void add(Kind kind, std::string message) {
    const Lock lock(mutex_);
    if (seen_.insert(kind).second) waiting_.push_back(std::move(message));
  }

  // Runs a step of the request path, whose failure is only a warning. Returns the cause of that
  // failure, or an empty text.
  template <typename Step>
  std::string attempt(Kind kind, std::string_view consequence, const Step& step) {
    std::string failure;
    try {
      step();
    } catch (const std::exception& error) {
      failure = error.what();
      add(kind, std::string(failure).append("; ").append(consequence));
    }
    deliver();
    return failure;
  }

  void deliver() {
    std::vector<std::string> messages;
    {
      const Lock lock(mutex_);
      messages.swap(waiting_);
    }
    for (const std::string& message : messages) {
      try {
        if (sink_) sink_(message);
      } catch (...) {  // NOLINT(bugprone-empty-catch): a broken log must not cost a kernel.
      }
    }
  }

 private:
  std::function<void(const std::string&)> sink_;
  std::mutex mutex_;
  std::set<Kind> seen_;
  std::vector<std::string> waiting_;
};

}  // namespace stoker::cache
