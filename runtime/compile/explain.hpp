#pragma once

#include <string>
#include <vector>

#include "cache/cache.hpp"
#include "runtime/compile/freshness.hpp"
#include "runtime/compile/request.hpp"

namespace stoker::compile {

// For a request that misses: how it differs from the nearest entry in the store.
std::vector<std::string> explain_miss(const Request& request, FreshnessChecker& checker,
                                      cache::Cache& store);

}  // namespace stoker::compile
