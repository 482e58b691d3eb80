#pragma once

#include <optional>
#include <vector>

#include "base/files.hpp"
#include "runtime/compile/options.hpp"

namespace stoker::wrappers {

// One call of a C++ compiler that compiles and links, as TileLang and Inductor make it, taken apart
// so that the compiles can be cached.
class BuildSteps {
 public:
  // Nothing for any other call, and where the steps might give another result than the one call.
  static std::optional<BuildSteps> of(const compile::Words& arguments);

  // The arguments of a `-c` call for each source, and of the link. The objects go in `directory`.
  std::vector<compile::Words> compiles(const fs::path& directory) const;
  compile::Words link(const fs::path& directory) const;

 private:
  std::vector<compile::Argument> arguments_;
};

}  // namespace stoker::wrappers
