#include "runtime/launch/loaded_kernel.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace stoker::core {

// The driver takes the count and sizes from the binary, so it would not notice a wrong list.
void LoadedKernel::check_sizes(std::span<const std::uint32_t> sizes) const {
  if (!info.parameter_sizes || std::ranges::equal(sizes, *info.parameter_sizes)) return;
  const std::vector<std::uint32_t>& expected = *info.parameter_sizes;
  const char* advice =
      origin == nullptr ? "" : "; `stoker check` compares a template's args with its kernel";
  if (sizes.size() != expected.size()) {
    throw InputError(fmt::format("{} takes {} arguments, but got {}{}", name, expected.size(),
                                 sizes.size(), advice));
  }
  const auto [wrong, right] = std::ranges::mismatch(sizes, expected);
  throw InputError(fmt::format("argument {} of {} must have {} bytes, but has {}{}",
                               wrong - sizes.begin() + 1, name, *right, *wrong, advice));
}

templates::Scope LoadedKernel::scope_of(List<Argument> arguments, Values values) const {
  if (origin == nullptr) {
    throw InputError(
        fmt::format("{} has no template to give its launch shape; use launch()", name));
  }
  return origin->specialized(params, values, arguments);
}

}  // namespace stoker::core
