#include "runtime/backends/cuda/nvcc_options.hpp"

#include <algorithm>
#include <string_view>

#include "base/text.hpp"

namespace stoker::backends::cuda {

std::optional<std::string> target_in(const compile::Argument& argument) {
  const std::string& value = argument.value;
  if (argument.is("-arch")) return value;
  const std::string number = value.substr(value.rfind('_') + 1);
  if (argument.is("-gencode") && value == "arch=compute_" + number + ",code=sm_" + number)
    return "sm_" + number;
  return std::nullopt;
}

bool SortedOptions::take(const compile::Argument& argument) {
  const auto is_it = [&](const compile::Option& option) { return &option == argument.option; };
  if (std::ranges::none_of(compile::nvcc_sorted_options(), is_it)) return false;
  compile::Words& values = values_[argument.option];
  if (argument.option->takes != compile::Takes::list) values.clear();
  for (const std::string& item : argument.items()) {
    // nvcc puts the host compiler's -O first, wherever it stands in the list.
    const auto is_level = [](std::string_view word) { return word.starts_with("-O"); };
    const bool goes_first = argument.is("-Xcompiler") && is_level(item);
    values.emplace(goes_first ? std::ranges::find_if_not(values, is_level) : values.end(),
                   argument.is("-Xptxas") && item == "-v" ? "--verbose" : item);
  }
  return true;
}

compile::Words SortedOptions::flags() const {
  compile::Words flags;
  for (const auto& [option, values] : values_) {
    if (values.empty()) continue;
    const bool has_equals =
        option->takes == compile::Takes::value || option->takes == compile::Takes::list;
    flags.push_back(std::string(option->name) + (has_equals ? "=" : "") + join(values, ","));
  }
  return flags;
}

}  // namespace stoker::backends::cuda
