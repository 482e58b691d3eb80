#pragma once

#include <algorithm>
#include <cstddef>

#include "runtime/action/standby/usage.hpp"

namespace stoker::compile {

inline std::size_t ceil_div(std::size_t a, std::size_t b) { return (a + b - 1) / b; }

// Without a standby each batch parses the headers again, which costs as much as about ten large
// kernels. So further cores get a batch of their own only while the batches keep this size.
inline constexpr std::size_t kWorthParsingAgain = 16;

// The size that cuts `kernels` into even batches of at most `limit`, and into as many as there are
// jobs while each keeps `least` kernels.
inline std::size_t even_batch_size(std::size_t kernels, std::size_t limit, std::size_t jobs,
                                   std::size_t least = kWorthParsingAgain) {
  const std::size_t needed = ceil_div(kernels, limit);
  const std::size_t for_all_cores = ceil_div(needed, jobs) * jobs;
  return ceil_div(kernels, std::max(needed, std::min(for_all_cores, kernels / least)));
}

// Chooses the batch size for kernels of one source from what its earlier compiles cost.
//
// A standby's fork still walks everything that the headers declare, and a batch does that once. But
// a front end can take time that grows with the square of what it instantiates. So kernels start
// alone, and batches follow and grow only while they are measured to be cheaper.
class BatchSizer {
 public:
  std::size_t next(std::size_t kernels, std::size_t limit, std::size_t jobs) const;
  // `alone` of the batch's kernels have to be compiled again by themselves.
  void learn(std::size_t kernels, std::size_t alone, const action::standby::Usage& usage);

 private:
  std::size_t largest_ = 1;
  double solo_seconds_ = 0;  // Of the costliest kernel that was compiled alone.
  bool has_standby_ = true;
  bool batches_lose_ = false;
};

}  // namespace stoker::compile
