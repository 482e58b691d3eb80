#include "runtime/backends/cpu/common/flags.hpp"

#include "runtime/compile/options.hpp"

namespace stoker::backends::cpu {

std::vector<std::string> portable_flags(const std::vector<std::string>& flags) {
  std::vector<std::string> kept;
  const auto keep = [&](const compile::Argument& argument) {
    const std::string name(argument.option->name);
    if (argument.role() == compile::Role::macro || name == "-I") {
      kept.push_back(name + argument.value);
    } else if (name == "-std") {
      kept.push_back("-std=" + argument.value);
    } else if (name == "-isystem" || name == "-include") {
      kept.insert(kept.end(), {name, argument.value});
    }
  };
  for (const compile::Argument& argument : compile::parse_options(flags)) {
    keep(argument);
    if (!argument.is("-Xcompiler")) continue;
    for (const auto& inner : parse_options(argument.items(), compile::gcc_options())) keep(inner);
  }
  return kept;
}

}  // namespace stoker::backends::cpu
