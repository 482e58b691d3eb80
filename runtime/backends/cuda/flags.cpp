#include "runtime/backends/cuda/flags.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "base/text.hpp"
#include "runtime/backends/cuda/nvcc_options.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::backends::cuda {
namespace {

// nvcc pastes its flags into shell commands.
void check_safe(std::string_view text) {
  const std::size_t at = text.find_first_of("$`\"'\\;&|<>(){}[]*?#~!\n");
  if (at != std::string_view::npos) {
    throw InputError(
        fmt::format("the flag {} holds '{}', which nvcc would hand to a shell. Only -D and -I may "
                    "hold any text",
                    text, text[at]));
  }
}

void check_supported(const std::string& flag) {
  const std::string name = flag.substr(0, flag.find('='));
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
  };
  const auto refuse = [&](std::string_view reason) {
    throw InputError(fmt::format("the flag {} is not allowed: {}", flag, reason));
  };
  if (contains(flag, "@") || contains(flag, "-optf") || contains(flag, "--options-file")) {
    refuse("a change to the file that it names would go unnoticed. Pass the options themselves");
  }
  if (is_one_of({"-o",      "--output-file", "-c",      "--compile", "-ptx",    "--ptx",
                 "-cubin",  "--cubin",       "-fatbin", "--fatbin",  "-E",      "-M",
                 "-MM",     "-MD",           "-MMD",    "-MF",       "-shared", "--shared",
                 "-dryrun", "--dryrun"})) {
    refuse("Stoker chooses the stages and their output");
  }
  if (is_one_of({"-gencode", "--generate-code", "-code", "--gpu-code"}))
    refuse("the target says what to compile for");
  if (is_one_of({"-dc", "--device-c", "-dlto", "--dlink-time-opt"}) || flag == "-rdc=true") {
    refuse("relocatable code would need a link step before it could be loaded");
  }
}

}  // namespace

void settle_flags(compile::Recipe& recipe, const Settings& settings) {
  // As plain flags, these are keyed and normalized like any other.
  compile::Recipe before;
  before.flags = compile::split_command(settings.variable("NVCC_PREPEND_FLAGS"));
  compile::normalize(before);
  const auto prepend = [](auto& items, const auto& first) {
    items.insert(items.begin(), first.begin(), first.end());
  };
  prepend(recipe.flags, before.flags);
  prepend(recipe.defines, before.defines);
  prepend(recipe.include_dirs, before.include_dirs);
  prepend(recipe.system_include_dirs, before.system_include_dirs);
  const auto after = compile::split_command(settings.variable("NVCC_APPEND_FLAGS"));
  recipe.flags.insert(recipe.flags.end(), after.begin(), after.end());
  compile::normalize(recipe);

  // The defaults come first, so that stating one leaves the key as it is.
  std::vector<std::string> flags = {fmt::format("-std=c++{}", settings.cpp_standard), "-O3"};
  if (settings.with_lineinfo) flags.emplace_back("-lineinfo");
  compile::append(flags, recipe.flags);
  KnownOptions known;
  std::vector<std::string> others;
  for (std::size_t i = 0; i < flags.size(); ++i) {
    const std::string& flag = flags[i];
    if (known.take(flags, i)) continue;
    if (compile::forwards_next_word(flags, i)) {
      others.push_back(flag + "=" + flags[++i]);
    } else if (auto target = target_in(flags, i)) {
      if (*target != recipe.target)
        throw InputError(
            fmt::format("the flags ask for {}, but the target is {}", *target, recipe.target));
    } else if (auto relocatable =
                   compile::option_value(flags, i, {"-rdc", "--relocatable-device-code"})) {
      others.push_back("-rdc=" + *relocatable);
    } else if (flag.starts_with('-') && contains(flag.substr(0, flag.find('=')), " ")) {
      others.push_back(flag);  // An option and its value in one word, as people write them in JSON.
      others.back()[flag.find(' ')] = '=';
    } else {
      others.push_back(flag);
    }
  }
  recipe.flags = known.flags();
  compile::append(recipe.flags, others);
  for (const std::string& flag : recipe.flags) {
    check_safe(flag);
    check_supported(flag);
  }

  // nvcc's profile passes these to its stages. They are shell text by design.
  for (const char* name : {"PTXAS_FLAGS", "OCG_FLAGS", "CUDAFE_FLAGS", "NVVM_FLAGS", "INCLUDES",
                           "SYSTEM_INCLUDES", "SOURCE_DATE_EPOCH"}) {
    if (std::string value = settings.variable(name); !value.empty())
      recipe.environment.emplace_back(name, std::move(value));
  }
}

}  // namespace stoker::backends::cuda
