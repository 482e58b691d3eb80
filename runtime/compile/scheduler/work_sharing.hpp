#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <span>

#include "base/clock.hpp"
#include "cache/locks/claims.hpp"
#include "runtime/compile/request.hpp"

namespace stoker::compile {

// Decides how much of a plan this machine claims while other machines work on the same plan. Large
// batches save the most CPU time, but leave those machines idle. While the remote tier is
// unreachable it limits nothing. Thread-safe. `claims` and `clock` must outlive it.
class WorkSharing {
 public:
  WorkSharing(std::span<const Request> plan, std::size_t jobs, cache::Claims& claims, Clock& clock);

  // The size of the next batch, at most `limit`, when `untried` kernels are left in the queue. The
  // first calls wait a moment for machines that were started together with this one.
  std::size_t batch_size(std::size_t limit, std::size_t untried);

 private:
  std::optional<std::size_t> jobs_elsewhere() { return claims_.join_fleet(plan_, jobs_); }
  std::optional<std::size_t> wait_for_machines();

  const Digest plan_;
  const std::size_t jobs_;
  cache::Claims& claims_;
  Clock& clock_;
  std::atomic<bool> has_waited_ = false;
  std::atomic<std::size_t> batches_ = 0;
  std::atomic<std::size_t> last_size_ = 0;
};

}  // namespace stoker::compile
