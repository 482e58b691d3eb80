#include "runtime/backends/cpu/common/flags.hpp"

#include <array>
#include <string_view>

#include "base/text.hpp"
#include "runtime/compile/recipe.hpp"

namespace stoker::backends::cpu {
namespace {

enum class Use { keep, unwrap, drop };

// An option that takes a value.
struct Option {
  std::string_view name;
  std::string_view long_name;
  Use use;
};

constexpr std::array<Option, 13> kOptions = {{
    {"-I", "--include-path", Use::keep},
    {"-D", "--define-macro", Use::keep},
    {"-U", "--undefine-macro", Use::keep},
    {"-isystem", "--system-include", Use::keep},
    {"-include", "--pre-include", Use::keep},
    {"-std", "--std", Use::keep},
    {"-Xcompiler", "--compiler-options", Use::unwrap},
    // Their values look like flags.
    {"-Xptxas", "--ptxas-options", Use::drop},
    {"-Xlinker", "--linker-options", Use::drop},
    {"-Xnvlink", "--nvlink-options", Use::drop},
    {"-Xcudafe", "-Xcicc", Use::drop},
    {"-Xfatbin", "-Xclang", Use::drop},
    {"-mllvm", "--mllvm", Use::drop},
}};

void keep(const Option& option, const std::string& value, std::vector<std::string>& kept) {
  if (option.name.size() == 2) {
    kept.push_back(std::string(option.name) + value);
  } else if (option.name == "-std") {
    kept.push_back("-std=" + value);
  } else {
    kept.emplace_back(option.name);
    kept.push_back(value);
  }
}

}  // namespace

std::vector<std::string> portable_flags(const std::vector<std::string>& flags) {
  std::vector<std::string> kept;
  for (std::size_t i = 0; i < flags.size(); ++i) {
    for (const Option& option : kOptions) {
      const auto value = compile::option_value(flags, i, {option.name, option.long_name});
      if (!value) continue;
      if (option.use == Use::keep) keep(option, *value, kept);
      if (option.use == Use::unwrap) {
        const std::string list = replace_all(*value, " ", ",");
        const auto words = split(list, ',');
        for (const auto& inner : portable_flags({words.begin(), words.end()}))
          kept.push_back(inner);
      }
      break;
    }
  }
  return kept;
}

}  // namespace stoker::backends::cpu
