#pragma once

#include <cstdlib>

#include "base/files.hpp"
#include "base/text.hpp"
#include "runtime/compile/options.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::wrappers {

// The real compiler, with any first arguments, for stoker-c++ or for a link to it. STOKER_CXX holds
// what CXX held before it was pointed at the wrapper.
inline compile::Words host_command(const fs::path& wrapper) {
  const std::string name = wrapper.filename() == "stoker-c++" ? "c++" : wrapper.filename();
  const char* named = std::getenv("STOKER_CXX");
  compile::Words words =
      compile::split_command(named != nullptr && contains(name, "++") ? named : "");
  // Another cache in front of the compiler would hide what the compiler reads.
  if (words.size() > 1 && words[0].ends_with("ccache")) words.erase(words.begin());
  return words.empty() || words[0].ends_with("stoker-c++") ? compile::Words{name} : words;
}

}  // namespace stoker::wrappers
