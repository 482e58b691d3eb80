#include "runtime/backends/cuda/nvcc_options.hpp"

#include <algorithm>
#include <string_view>

#include "base/text.hpp"
#include "runtime/compile/recipe.hpp"

namespace stoker::backends::cuda {
namespace {

enum class Takes { nothing, value, list };

struct Option {
  std::string_view name;
  std::string_view long_name;
  Takes takes;
};

using enum Takes;

// What nvcc does with one of these does not depend on where the others stand.
constexpr Option kOptions[] = {
    {"-std", "--std", value},
    {"-O", "--optimize", value},
    {"-lineinfo", "--generate-line-info", nothing},
    {"-G", "--device-debug", nothing},
    {"-g", "--debug", nothing},
    {"-dopt", "--dopt", value},
    {"-Ofc", "--Ofast-compile", value},
    {"-m64", "--m64", nothing},
    {"-use_fast_math", "--use_fast_math", nothing},
    {"-ftz", "--ftz", value},
    {"-prec-div", "--prec-div", value},
    {"-prec-sqrt", "--prec-sqrt", value},
    {"-fmad", "--fmad", value},
    {"-maxrregcount", "--maxrregcount", value},
    {"-extra-device-vectorization", "--extra-device-vectorization", nothing},
    {"-restrict", "--restrict", nothing},
    {"-default-stream", "--default-stream", value},
    {"-expt-relaxed-constexpr", "--expt-relaxed-constexpr", nothing},
    {"-extended-lambda", "--extended-lambda", nothing},
    {"-ftemplate-depth", "--ftemplate-depth", value},
    {"-ftemplate-backtrace-limit", "--ftemplate-backtrace-limit", value},
    {"-static-global-template-stub", "--static-global-template-stub", value},
    {"-allow-unsupported-compiler", "--allow-unsupported-compiler", nothing},
    {"-res-usage", "--resource-usage", nothing},
    {"-w", "--disable-warnings", nothing},
    {"-Wno-deprecated-declarations", "--Wno-deprecated-declarations", nothing},
    {"-Wno-deprecated-gpu-targets", "--Wno-deprecated-gpu-targets", nothing},
    {"-Werror", "--Werror", list},
    {"-diag-suppress", "--diag-suppress", list},
    {"-Xcompiler", "--compiler-options", list},
    {"-Xcudafe", "-Xcudafe", list},
    {"-Xptxas", "--ptxas-options", list},
};

std::optional<std::string> value_of(const Option& option, const std::vector<std::string>& flags,
                                    std::size_t& index) {
  const std::string& flag = flags[index];
  if (option.takes == nothing) {
    const std::string word = replace_all(flag, "-expt-extended-lambda", "-extended-lambda");
    if (word != option.name && word != option.long_name) return std::nullopt;
    return "";
  }
  if (option.name == "-O" && flag.starts_with("-Of")) return std::nullopt;
  return compile::option_value(flags, index, {option.name, option.long_name});
}

}  // namespace

std::optional<std::string> target_in(const std::vector<std::string>& flags, std::size_t& index) {
  if (auto target = compile::option_value(flags, index, {"-arch", "--gpu-architecture"}))
    return target;
  std::size_t last = index;
  const auto pair = compile::option_value(flags, last, {"-gencode", "--generate-code"});
  if (!pair) return std::nullopt;
  const std::string number = pair->substr(pair->rfind('_') + 1);
  if (*pair != "arch=compute_" + number + ",code=sm_" + number) return std::nullopt;
  index = last;
  return "sm_" + number;
}

KnownOptions::KnownOptions() : values_(std::size(kOptions)) {}

bool KnownOptions::take(const std::vector<std::string>& flags, std::size_t& index) {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const Option& option = kOptions[i];
    const auto given = value_of(option, flags, index);
    if (!given) continue;
    std::vector<std::string>& values = values_[i];
    if (option.takes != list) {
      values = {*given};
      return true;
    }
    // nvcc splits a list at commas, and its shell at spaces.
    const std::string items = replace_all(*given, " ", ",");
    for (const std::string_view item : split(items, ',')) {
      if (item.empty()) continue;
      // A host compiler takes its level first, wherever that stands.
      const auto is_level = [](std::string_view word) { return word.starts_with("-O"); };
      const bool goes_first = option.name == "-Xcompiler" && is_level(item);
      values.emplace(goes_first ? std::ranges::find_if_not(values, is_level) : values.end(),
                     option.name == "-Xptxas" && item == "-v" ? "--verbose" : item);
    }
    return true;
  }
  return false;
}

std::vector<std::string> KnownOptions::flags() const {
  std::vector<std::string> flags;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (values_[i].empty()) continue;
    const Option& option = kOptions[i];
    const bool is_joined = option.takes == nothing || option.name == "-O";
    flags.push_back(std::string(option.name) + (is_joined ? "" : "=") + join(values_[i], ","));
  }
  return flags;
}

}  // namespace stoker::backends::cuda
