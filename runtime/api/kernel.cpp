#include <stoker/kernel.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "runtime/launch/loaded_kernel.hpp"

namespace stoker {
namespace core {
namespace {

// The driver takes the count and sizes from the binary, so it would not notice a wrong list.
[[noreturn, gnu::cold, gnu::noinline]] void refuse_arguments(const LoadedKernel& kernel,
                                                             std::span<const std::uint32_t> given) {
  const std::vector<std::uint32_t>& expected = *kernel.info.parameter_sizes;
  const char* advice =
      kernel.origin == nullptr ? "" : "; `stoker check` compares a template's args with its kernel";
  if (given.size() != expected.size()) {
    throw InputError(fmt::format("{} takes {} arguments, but got {}{}", kernel.name,
                                 expected.size(), given.size(), advice));
  }
  const auto [wrong, right] = std::ranges::mismatch(given, expected);
  throw InputError(fmt::format("argument {} of {} must have {} bytes, but has {}{}",
                               wrong - given.begin() + 1, kernel.name, *right, *wrong, advice));
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_number(const LoadedKernel& kernel, int index) {
  const bool wants_real = (kernel.numbers.reals >> index & 1) != 0;
  throw InputError(fmt::format(
      "argument {} of {} {} a floating-point number, but its parameter {}; cast it to that type",
      index + 1, kernel.name, wants_real ? "is not" : "is", wants_real ? "is" : "is not"));
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_raw_launch(const LoadedKernel& kernel) {
  throw InputError(
      fmt::format("{} is a fallback, whose launch shape only its template knows; use call(), or "
                  "another miss policy",
                  kernel.name));
}

}  // namespace

void LoadedKernel::launch(const LaunchConfig& config, const void* const* pointers,
                          std::span<const std::uint32_t> sizes,
                          std::span<const Argument> call) const {
  if (const auto& expected = info.parameter_sizes;
      expected && !std::equal(sizes.data(), sizes.data() + sizes.size(), expected->data(),
                              expected->data() + expected->size())) {
    refuse_arguments(*this, sizes);
  }
  if (!is_empty(config.grid)) function->launch(config, pointers, sizes, call);
}

std::optional<LaunchConfig> LoadedKernel::call(templates::Scope& scope,
                                               std::span<const Argument> arguments,
                                               const CallOptions& options,
                                               templates::PackedArguments& packed) const {
  const templates::Template& definition = origin->definition;
  definition.pack(scope, arguments, packed);
  definition.check_overlaps(packed.storage.data(), packed.extents.data(), packed.places.data(),
                            arguments);
  std::optional<templates::Scope> general;
  templates::Scope& shaping = is_fallback ? general.emplace(definition.fallback(scope)) : scope;
  const int passes = definition.passes(shaping, origin->section);
  for (int pass = 0; pass < passes; ++pass) {
    if (pass > 0) {
      definition.set_pass(scope, pass);
      definition.set_pass(shaping, pass);
      definition.pack(scope, arguments, packed);
    }
    definition.shape_maps(shaping, arguments, packed);
    for (auto& map : std::span(packed.maps).first(packed.map_count))
      function->encode_map(map.shape, packed.storage[map.parameter], map.encoded);
    LaunchConfig config{.stream = options.stream,
                        .cooperative = options.cooperative,
                        .dependent = options.dependent};
    definition.shape_launch(shaping, origin->section, config);
    launch(config, packed.pointers.data(), {packed.sizes.data(), packed.count}, arguments);
    if (passes == 1) return config;
  }
  return std::nullopt;
}

}  // namespace core

namespace {

templates::Scope scope_of(const core::LoadedKernel& kernel, List<Argument> arguments,
                          Values values) {
  if (kernel.origin == nullptr) {
    throw InputError(
        fmt::format("{} has no template to give its launch shape; use launch()", kernel.name));
  }
  return kernel.origin->specialized(kernel.params, values, arguments);
}

}  // namespace

void Kernel::call(List<Argument> arguments, const CallOptions& options) const {
  templates::Scope scope = scope_of(*loaded_, arguments, options.values);
  templates::PackedArguments packed;
  loaded_->call(scope, arguments, options, packed);
}

std::vector<std::size_t> Kernel::workspace_bytes(List<Argument> arguments, Values values) const {
  const templates::Scope scope = scope_of(*loaded_, arguments, values);
  return loaded_->origin->definition.workspace_bytes(scope);
}

void Kernel::launch_packed(const LaunchConfig& config, const void* const* pointers,
                           std::span<const std::uint32_t> sizes) const {
  if (loaded_->is_fallback) core::refuse_raw_launch(*loaded_);
  loaded_->launch(config, pointers, sizes);
}

void Kernel::launch_typed(const LaunchConfig& config, const void* const* pointers,
                          std::span<const std::uint32_t> sizes, detail::NumberMasks given) const {
  const detail::NumberMasks& wanted = loaded_->numbers;
  const std::uint64_t wrong = (given.integers & wanted.reals) | (given.reals & wanted.integers);
  // With a wrong count the arguments are out of step, which makes the better message.
  if (wrong != 0 && (!info().parameter_sizes || info().parameter_sizes->size() == sizes.size()))
    core::refuse_number(*loaded_, std::countr_zero(wrong));
  launch_packed(config, pointers, sizes);
}

const KernelInfo& Kernel::info() const { return loaded_->info; }
const std::string& Kernel::key() const { return loaded_->key; }
bool Kernel::is_fallback() const { return loaded_->is_fallback; }
bool Kernel::was_compiled() const { return loaded_->was_compiled; }

}  // namespace stoker
