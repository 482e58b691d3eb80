#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace stoker::backends::cuda {

// All kernels of a module share one `extern __shared__` array of a name, and its first declaration
// sets the alignment. The PTX shows no trace of the others, so the source has to tell whether they
// agree.
class DynamicSharedArrays {
 public:
  DynamicSharedArrays() = default;
  // From a whole translation unit after preprocessing.
  explicit DynamicSharedArrays(std::string_view preprocessed);

  // Whether every declaration of the array with this symbol is the same, and spells out only a
  // plain type and a number for its alignment.
  bool is_uniform(std::string_view symbol) const;

 private:
  // By every name that they mention. An empty text stands for one that is not plain.
  std::map<std::string, std::set<std::string>, std::less<>> declarations_;
};

}  // namespace stoker::backends::cuda
