#pragma once

#include <string>
#include <vector>

#include "runtime/compile/context.hpp"
#include "runtime/compile/freshness.hpp"
#include "runtime/compile/request.hpp"

namespace stoker::compile {

// For a request that misses: how it differs from the nearest entry in the store.
std::vector<std::string> explain_miss(const Request& request, FreshnessChecker& checker,
                                      Context& context);

}  // namespace stoker::compile
