#include <stoker/kernel.hpp>

#include <fmt/core.h>

#include <algorithm>

#include "runtime/core/loaded_kernel.hpp"

namespace stoker {
namespace core {
namespace {

// The driver takes the count and sizes from the binary, so it would launch a wrong list unawares.
[[noreturn, gnu::cold, gnu::noinline]] void refuse_arguments(const LoadedKernel& kernel,
                                                             std::span<const std::uint32_t> given) {
  const std::vector<std::uint32_t>& expected = *kernel.info.parameter_sizes;
  if (given.size() != expected.size()) {
    throw InputError(fmt::format("{} takes {} arguments, but got {}", kernel.name, expected.size(),
                                 given.size()));
  }
  const auto [wrong, right] = std::ranges::mismatch(given, expected);
  throw InputError(fmt::format("argument {} of {} must have {} bytes, but has {}",
                               wrong - given.begin() + 1, kernel.name, *right, *wrong));
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_raw_launch(const LoadedKernel& kernel) {
  throw InputError(
      fmt::format("{} is a fallback, whose launch shape only its template knows; use call(), or "
                  "another miss policy",
                  kernel.name));
}

}  // namespace

void LoadedKernel::launch(const LaunchConfig& config, const void* const* pointers,
                          std::span<const std::uint32_t> sizes) const {
  if (const auto& expected = info.parameter_sizes;
      expected && !std::equal(sizes.data(), sizes.data() + sizes.size(), expected->data(),
                              expected->data() + expected->size())) {
    refuse_arguments(*this, sizes);
  }
  if (config.grid.x != 0 && config.grid.y != 0 && config.grid.z != 0)
    function->launch(config, pointers, sizes);
}

LaunchConfig LoadedKernel::prepare(const templates::Scope& scope,
                                   std::span<const Argument> arguments, const CallOptions& options,
                                   templates::PackedArguments& packed) const {
  origin->definition.pack(scope, arguments, packed);
  LaunchConfig config{.stream = options.stream};
  if (is_fallback) {
    origin->definition.shape_launch(origin->definition.fallback(scope), origin->section, config);
  } else {
    origin->definition.shape_launch(scope, origin->section, config);
  }
  config.cooperative = config.cooperative || options.cooperative;
  config.dependent = config.dependent || options.dependent;
  return config;
}

}  // namespace core

void Kernel::call(List<Argument> arguments, const CallOptions& options) const {
  if (loaded_->origin == nullptr) {
    throw InputError(
        fmt::format("{} has no template to give its launch shape; use launch()", loaded_->name));
  }
  const templates::Template& definition = loaded_->origin->definition;
  templates::Scope scope = loaded_->params;
  definition.bind(scope, options.values);
  definition.infer(scope, arguments);
  definition.specialize(scope);
  templates::PackedArguments packed;
  const LaunchConfig config = loaded_->prepare(scope, arguments, options, packed);
  loaded_->launch(config, packed.pointers.data(), {packed.sizes.data(), packed.count});
}

void Kernel::launch_packed(const LaunchConfig& config, const void* const* pointers,
                           std::span<const std::uint32_t> sizes) const {
  if (loaded_->is_fallback) core::refuse_raw_launch(*loaded_);
  loaded_->launch(config, pointers, sizes);
}

const KernelInfo& Kernel::info() const { return loaded_->info; }
const std::string& Kernel::key() const { return loaded_->key; }
bool Kernel::is_fallback() const { return loaded_->is_fallback; }
bool Kernel::was_compiled() const { return loaded_->was_compiled; }

}  // namespace stoker
