#pragma once

#include <string>
#include <vector>

#include <stoker/stoker.hpp>

#include "tests/support/check.hpp"
#include "tests/support/sandbox.hpp"

namespace stoker::test {

// How one back end is driven in these tests.
struct Platform {
  std::string label;
  std::string target;
  std::string compiler_setting;  // Empty for a compiler that is a library.
  std::string kernel_prefix;     // What stands before a kernel's name.
  TextMap environment;
};

// The first is the quickest.
const std::vector<Platform>& platforms();

// A subcase for each platform that meets the condition.
#define ON_EVERY_PLATFORM(project, condition)                        \
  const Platform* chosen_platform = nullptr;                         \
  for (const Platform& platform : platforms()) {                     \
    if (!(condition)) continue;                                      \
    SUBCASE(platform.label.c_str()) { chosen_platform = &platform; } \
  }                                                                  \
  Project project(*chosen_platform)
#define ON_EVERY_BACK_END(project) ON_EVERY_PLATFORM(project, true)
#define ON_EVERY_COMPILER_PROGRAM(project) \
  ON_EVERY_PLATFORM(project, !platform.compiler_setting.empty())

// One kernel whose name spells out the macro VALUE, so that a binary shows what it was compiled
// from.
class Project : public Sandbox {
 public:
  explicit Project(const Platform& platform = platforms().front());

  Source source(const std::string& entry = {}) const;
  // "compiled 1" or "cached 1", from a new Runtime.
  std::string get(const TextMap& more_settings = {}) const;
  std::string get(Runtime& runtime) const;
  // What a new Runtime says about a miss, or "hit".
  std::string why() const;

  // The real compiler's path.
  std::string compiler() const;
  // Puts a script in the compiler's place. It runs `before` and `after` around each real compile of
  // the source, in the sandbox's directory, and notes that compile for compiles().
  void wrap_compiler(const std::string& before = "", const std::string& after = "");
  std::size_t compiles() const;
  void remove_compiler();

  const Platform& platform;
  std::string preamble = "#include <value.h>";
  std::vector<std::string> include_dirs;  // At first the sandbox's "near" and "far".
  std::vector<std::string> flags;
};

}  // namespace stoker::test
