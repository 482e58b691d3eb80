#pragma once

#include <functional>
#include <regex>
#include <set>
#include <string>
#include <vector>

#include "base/json.hpp"

namespace stoker::templates {

// The modules that a checkpoint's list names, in any of the forms that loaders take: whole parts of
// a dotted name, a pattern with *, or a regular expression. Naming a module names all that it
// holds.
class ModuleSet {
 public:
  // Throws InputError, at `place`, for a regular expression that it cannot read.
  void add(const std::string& pattern, const Json& place);
  bool has(const std::string& module) const;
  bool empty() const { return parts_.empty() && globs_.empty() && expressions_.empty(); }

 private:
  std::set<std::string, std::less<>> parts_;
  std::vector<std::string> globs_;
  std::vector<std::regex> expressions_;
};

}  // namespace stoker::templates
