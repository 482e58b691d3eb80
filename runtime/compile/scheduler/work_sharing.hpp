#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <span>

#include "cache/locks/claims.hpp"
#include "runtime/compile/request.hpp"

namespace stoker::compile {

// How much of a plan one build should claim, while other machines work on the same plan. Large
// batches save the most CPU, but leave those machines idle. While the server is away it limits
// nothing. Thread-safe, and lives no longer than `claims`.
class WorkSharing {
 public:
  WorkSharing(std::span<const Request> plan, std::size_t jobs, cache::Claims& claims)
      : plan_(plan), jobs_(jobs), claims_(claims) {}

  // The size of the next batch, at most `limit`, when `untried` kernels were left at this build's
  // last claim. The first call waits a moment for the machines that were started with this one.
  std::size_t batch_size(std::size_t limit, std::size_t untried);
  // How many of `kernels` that others have given up this build should take at once.
  std::size_t share_of(std::size_t kernels);

 private:
  std::optional<std::size_t> jobs_elsewhere();
  std::optional<std::size_t> gather();

  const std::span<const Request> plan_;
  const std::size_t jobs_;
  cache::Claims& claims_;
  std::mutex mutex_;
  std::optional<Digest> work_;
  std::size_t batches_ = 0;
  std::size_t last_size_ = 0;
};

}  // namespace stoker::compile
