#include "tools/wrappers/build_steps.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "base/text.hpp"
#include "runtime/compile/toolchain/programs.hpp"
#include "runtime/jits/compile_command.hpp"

namespace stoker::wrappers {
namespace {

bool is_source(const compile::Argument& argument) {
  return argument.role() == compile::Role::operand && jits::is_source_file(argument.value);
}

bool is_for_the_link(const compile::Argument& argument) {
  const std::string& word = argument.words.front();
  return argument.role() == compile::Role::operand || argument.role() == compile::Role::output ||
         argument.is("-l") || argument.is("-L") || word == "-shared" || word.starts_with("-Wl,");
}

bool allows_steps(const compile::Argument& argument) {
  const std::string& word = argument.words.front();
  switch (argument.role()) {
    case compile::Role::operand:
      // Any other word may be the value of an option that the table lacks.
      return is_source(argument) || word.ends_with(".o") || word.ends_with(".a") ||
             contains(word, ".so");
    case compile::Role::depfile:
    case compile::Role::forward:
    case compile::Role::option_file:
    case compile::Role::phase:
    case compile::Role::preprocess:
    case compile::Role::question:
    case compile::Role::side_effect:
      return false;
    default:
      return !argument.is("-x") && !word.starts_with("-X") && word != "-fsyntax-only";
  }
}

std::string object_in(const fs::path& directory, std::size_t index) {
  return directory / fmt::format("{}.o", index);
}

}  // namespace

std::optional<BuildSteps> BuildSteps::of(const compile::Words& arguments) {
  BuildSteps steps;
  try {
    steps.arguments_ = compile::parse_options(arguments, compile::gcc_options());
  } catch (const InputError&) {
    return std::nullopt;
  }
  if (std::ranges::none_of(steps.arguments_, is_source) ||
      !std::ranges::all_of(steps.arguments_, allows_steps))
    return std::nullopt;
  return steps;
}

std::vector<compile::Words> BuildSteps::compiles(const fs::path& directory) const {
  compile::Words flags;
  for (const compile::Argument& argument : arguments_) {
    if (!is_for_the_link(argument)) compile::append(flags, argument.words);
  }
  std::vector<compile::Words> calls;
  for (const compile::Argument& argument : arguments_) {
    if (!is_source(argument)) continue;
    const std::string object = object_in(directory, calls.size());
    compile::append(calls.emplace_back(flags), {"-c", argument.value, "-o", object});
  }
  return calls;
}

compile::Words BuildSteps::link(const fs::path& directory) const {
  compile::Words words;
  std::size_t sources = 0;
  for (const compile::Argument& argument : arguments_)
    compile::append(words, is_source(argument) ? compile::Words{object_in(directory, sources++)}
                                               : argument.words);
  return words;
}

}  // namespace stoker::wrappers
