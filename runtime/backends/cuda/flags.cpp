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

void check_supported(const compile::Argument& argument) {
  using enum compile::Role;
  const std::string flag = argument.joined();
  const auto refuse = [&](std::string_view reason) {
    throw InputError(fmt::format("the flag {} is not allowed: {}", flag, reason));
  };
  const compile::Role role = argument.role();
  // The programs that nvcc forwards to have option files too.
  if (contains(flag, "@") || contains(flag, "-optf") || contains(flag, "--options-file")) {
    refuse("a change to the file that it names would go unnoticed. Pass the options themselves");
  }
  if (argument.is("-dc") || argument.is("-dlto") ||
      (argument.is("-rdc") && argument.value == "true")) {
    refuse("relocatable code would need a link step before it could be loaded");
  }
  if (role == phase || role == preprocess || role == link || role == output || role == depfile ||
      role == question || argument.is("-shared")) {
    refuse("Stoker chooses the stages and their output");
  }
  if (role == target) refuse("the target says what to compile for");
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
  SortedOptions sorted;
  std::vector<std::string> others;
  for (const compile::Argument& argument : compile::parse_options(flags)) {
    if (const auto target = target_in(argument)) {
      if (*target == recipe.target) continue;
      throw InputError(
          fmt::format("the flags ask for {}, but the target is {}", *target, recipe.target));
    }
    check_safe(argument.joined());
    check_supported(argument);
    if (sorted.take(argument)) continue;
    if (argument.is("-rdc")) {
      others.push_back("-rdc=" + argument.value);
    } else if (argument.words.size() == 1 || argument.role() == compile::Role::forward) {
      others.push_back(argument.joined());
    } else {
      compile::append(others, argument.words);
    }
  }
  recipe.flags = sorted.flags();
  compile::append(recipe.flags, others);

  // nvcc's profile passes these to its stages. They are shell text by design.
  for (const char* name : {"PTXAS_FLAGS", "OCG_FLAGS", "CUDAFE_FLAGS", "NVVM_FLAGS", "INCLUDES",
                           "SYSTEM_INCLUDES", "SOURCE_DATE_EPOCH"}) {
    if (std::string value = settings.variable(name); !value.empty())
      recipe.environment.emplace_back(name, std::move(value));
  }
}

}  // namespace stoker::backends::cuda
