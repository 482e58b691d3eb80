#pragma once

#include <string>
#include <vector>

namespace stoker::jits {

// The JIT that made a compiler call, as a person knows it, or "other". It is told from the
// arguments, because several JITs share one hook. It is only a label, and never part of a key.
std::string calling_jit(const std::vector<std::string>& arguments);

}  // namespace stoker::jits
