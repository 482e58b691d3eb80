#pragma once

#include <functional>
#include <memory>

#include "base/fork.hpp"

namespace stoker::backends::cpu {

// The cores that this process may use.
unsigned core_count();

// Threads that help launches. They start when first wanted, also in a child of fork(), and block
// every signal. Thread-safe.
class Pool {
 public:
  explicit Pool(unsigned threads);
  ~Pool();

  // Calls `work` on this thread, and at the same time on up to `helpers` threads that are free
  // before that call ends. Returns when all calls have. `work` must not throw.
  void share(unsigned helpers, const std::function<void()>& work);

 private:
  class Crew;

  unsigned threads_;
  std::unique_ptr<Crew> crew_;
  ForkHook hook_;
};

}  // namespace stoker::backends::cpu
