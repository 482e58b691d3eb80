#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "runtime/compile/freshness.hpp"

namespace stoker::compile {

// The inputs of the kernels that a Runtime has loaded. Those kernels are served from memory, so
// when the Runtime next looks at files for any reason, it asks here whether they still hold.
// Otherwise old and new code would run side by side. Thread-safe.
class ChangeWatch {
 public:
  using NewChecker = std::function<std::shared_ptr<FreshnessChecker>()>;

  explicit ChangeWatch(NewChecker new_checker) : new_checker_(std::move(new_checker)) {}

  // Returns whether the artifact may rest on a later state of the files than the others do.
  bool add(const Recipe& recipe, const Artifact& artifact);
  // While no file has changed, this costs one stat() for each of the user's files.
  bool has_changed();
  void clear();

 private:
  struct Watched {
    Recipe recipe;
    Digest inputs;
  };

  const NewChecker new_checker_;
  std::mutex mutex_;
  std::unordered_map<Digest, std::shared_ptr<const Watched>> watched_;
  std::uint64_t common_view_ = 0;  // Artifact::view, if all have the same.
  std::shared_ptr<FreshnessChecker> checker_;
};

}  // namespace stoker::compile
