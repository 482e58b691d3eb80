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
  void scan(std::string_view source);

  // Whether the array with this symbol could have another alignment in another kernel.
  bool alignment_may_vary(std::string_view symbol) const;

 private:
  std::map<std::string, std::set<std::string>> declarations_;  // By the array's name.
  std::set<std::string> computed_;  // The names whose alignment is no plain number.
};

}  // namespace stoker::backends::cuda
