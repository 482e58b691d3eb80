#pragma once

#include <algorithm>
#include <cstddef>

namespace stoker::compile {

inline std::size_t ceil_div(std::size_t a, std::size_t b) { return (a + b - 1) / b; }

// The size that cuts `kernels` into even batches of at most `limit`. Each batch parses the headers
// again, which costs as much as about ten large kernels, so further cores get a batch of their own
// only while the batches stay large.
inline std::size_t even_batch_size(std::size_t kernels, std::size_t limit, std::size_t jobs) {
  constexpr std::size_t kWorthOwnBatch = 16;
  const std::size_t needed = ceil_div(kernels, limit);
  const std::size_t for_all_cores = ceil_div(needed, jobs) * jobs;
  return ceil_div(kernels, std::max(needed, std::min(for_all_cores, kernels / kWorthOwnBatch)));
}

}  // namespace stoker::compile
