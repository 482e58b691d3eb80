#pragma once

#include <map>
#include <optional>
#include <string>

#include "runtime/compile/options.hpp"

// nvcc takes an option by a long or a short name, with its value in the same word or the next, and
// in any place among the others. A kernel's key must not depend on those choices.

namespace stoker::backends::cuda {

// The target that an -arch names, or a -gencode that means the same.
std::optional<std::string> target_in(const compile::Argument& argument);

// Collects the options of compile::nvcc_sorted_options().
class SortedOptions {
 public:
  // Returns whether the argument is one of them.
  bool take(const compile::Argument& argument);
  // Those that were taken, each once, in one spelling and one order.
  compile::Words flags() const;

 private:
  std::map<const compile::Option*, compile::Words> values_;  // So in the table's order.
};

}  // namespace stoker::backends::cuda
