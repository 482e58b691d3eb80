// The dependency files that compilers write.

#include <algorithm>

#include "base/text.hpp"
#include "runtime/action/dependency_file.hpp"
#include "tests/fuzz/targets/target.hpp"

namespace stoker::fuzz {
namespace {

bool run(std::string_view input) {
  const std::vector<std::string> files = action::prerequisites(input);
  // Compilers have no one way to write a backslash in a name.
  if (std::ranges::any_of(files, [](const std::string& file) { return contains(file, "\\"); }))
    return true;
  std::string rule = "k.o:";
  for (const std::string& file : files) {
    require(!file.empty(), "a file has a name");
    rule +=
        " \\\n " + replace_all(replace_all(replace_all(file, "$", "$$"), " ", "\\ "), "#", "\\#");
  }
  require(action::prerequisites(rule + "\nother: rule\n") == files, "names survive being written");
  return !files.empty();
}

}  // namespace

Target dependencies_target() {
  return {{"k.o : k.cu \\\n  /a\\ b/c\\#.h\t$$d.h \\\n e:f.h\n\nc.h:\n"}, run};
}

}  // namespace stoker::fuzz
