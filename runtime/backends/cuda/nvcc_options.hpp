#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

// nvcc takes an option by a long or a short name, with its value in the same word or the next, and
// in any place among the others. A key must not depend on those choices.

namespace stoker::backends::cuda {

// The target that flags[index] names, by -arch or by a -gencode that means the same. Leaves `index`
// on the last word that it used, as option_value() does.
std::optional<std::string> target_in(const std::vector<std::string>& flags, std::size_t& index);

// The options that are known to steer a compile and to name no file.
class KnownOptions {
 public:
  KnownOptions();

  // Returns whether flags[index] is one of them. Leaves `index` on the last word that it used.
  bool take(const std::vector<std::string>& flags, std::size_t& index);
  // Those that were taken, each once, in one spelling and one order.
  std::vector<std::string> flags() const;

 private:
  std::vector<std::vector<std::string>> values_;  // For each option of the table.
};

}  // namespace stoker::backends::cuda
