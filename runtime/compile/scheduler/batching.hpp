#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace stoker::compile {

// Kernels that share source and flags, as indices of requests.
using Batch = std::vector<std::size_t>;

// Cuts a group into batches of even size. Each batch reads the headers anew, which costs as much as
// about ten large kernels, so more cores get a batch each only while batches stay large.
inline std::vector<Batch> split_into_batches(const Batch& group, std::size_t limit,
                                             std::size_t jobs) {
  constexpr std::size_t kWorthOwnBatch = 16;
  const std::size_t needed = (group.size() + limit - 1) / limit;
  const std::size_t for_all_cores = (needed + jobs - 1) / jobs * jobs;
  const std::size_t count =
      std::max(needed, std::min(for_all_cores, group.size() / kWorthOwnBatch));
  // Dealt in turn, because neighbours in a plan tend to cost the same.
  std::vector<Batch> batches(count);
  for (std::size_t i = 0; i < group.size(); ++i) batches[i % count].push_back(group[i]);
  return batches;
}

}  // namespace stoker::compile
