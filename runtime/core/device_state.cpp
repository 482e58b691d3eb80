#include "runtime/core/device_state.hpp"

#include <fmt/core.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <chrono>

#include "base/fork.hpp"
#include "runtime/backends/backend.hpp"
#include "runtime/core/kernel_names.hpp"

namespace stoker::core {
namespace {

cache::Digest hash_words(const void* words, std::size_t count, std::uint64_t seed) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(words, count * sizeof(std::uint64_t), seed);
  return {hash.high64, hash.low64};
}

constexpr std::size_t kMostValues = templates::Scope::kSlots;

cache::Digest hash_call(Name template_name, Values values, std::uint64_t generation) {
  std::array<std::uint64_t, 2 + 2 * kMostValues> words;
  std::size_t count = 0;
  words[count++] = template_name.hash();
  words[count++] = generation;
  for (const auto& [name, value] : values) {
    // The kind goes in the top bits, where similar names do not differ by small amounts.
    words[count++] = name.hash() ^ (static_cast<std::uint64_t>(value.kind()) << 61);
    words[count++] = value.bits();
  }
  return hash_words(words.data(), count, 0);
}

}  // namespace

const LoadedKernel& DeviceState::kernel(Name template_name, Values values) {
  if (values.size() > kMostValues)
    throw InputError(fmt::format("a call takes at most {} values", kMostValues));
  const std::uint64_t generation = supplier_.generation();
  const cache::Digest call = hash_call(template_name, values, generation);
  if (const LoadedKernel* kernel = recent_.find(call)) return *kernel;

  const BoundTemplate& origin = bound(template_name, generation);
  templates::Scope scope = origin.facts;
  origin.definition.bind(scope, values);
  origin.definition.specialize(scope);
  const LoadedKernel& kernel = specialization(origin, scope);
  recent_.store(call, &kernel);
  return kernel;
}

void DeviceState::call(Name template_name, List<Argument> arguments, const CallOptions& options) {
  const BoundTemplate& origin = bound(template_name, supplier_.generation());
  templates::Scope scope = origin.facts;
  origin.definition.bind(scope, options.values);
  origin.definition.infer(scope, arguments);
  origin.definition.specialize(scope);
  specialization(origin, scope).call(scope, arguments, options);
}

const LoadedKernel& DeviceState::kernel(const Source& source, std::string_view kernel_name) {
  const std::uint64_t generation = supplier_.generation();
  const compile::Request request = supplier_.request(source, info.target);
  const cache::Digest key = cache::KeyBuilder("source kernel/1")
                                .add("request", compile::local_key_of(request))
                                .add("kernel", kernel_name)
                                .add("generation", std::to_string(generation))
                                .finish();
  if (const LoadedKernel* kernel = kernels_.find(key)) return *kernel;
  LoadedKernel kernel = load(request, kernel_name);
  const Lock lock(mutex_);
  return kernels_.insert(key, std::move(kernel));
}

const BoundTemplate& DeviceState::bound(Name template_name, std::uint64_t generation) {
  const cache::Digest key{generation, template_name.hash() + generation};
  if (const BoundTemplate* origin = templates_.find(key)) return *origin;
  const templates::Template definition = supplier_.find_template(template_name.text());
  const templates::Section section =
      backends::backend_for(info.target).dialect(info.target).section;
  const Lock lock(mutex_);
  return templates_.insert(
      key, {definition, section, definition.scope(info.facts), next_template_id_++});
}

const LoadedKernel& DeviceState::specialization(const BoundTemplate& origin,
                                                const templates::Scope& scope) {
  const auto params = origin.definition.params(scope);
  const cache::Digest key = hash_words(params.data(), params.size(), origin.id);
  if (const LoadedKernel* kernel = kernels_.find(key)) return *kernel;

  LoadedKernel kernel = load(supplier_.request(origin.definition, scope, info.target), {});
  kernel.origin = &origin;
  kernel.params = origin.definition.with_params(origin.facts, scope);
  const Lock lock(mutex_);
  return kernels_.insert(key, std::move(kernel));
}

LoadedKernel DeviceState::load(const compile::Request& request, std::string_view kernel_name) {
  const Binary binary = supplier_.obtain(request, false);
  LoadedKernel kernel{
      .info = pick_kernel(binary.kernels, kernel_name.empty() ? binary.symbol : kernel_name),
      .name = kernel_name.empty() ? request.name() : std::string(kernel_name),
      .key = binary.key,
      .was_compiled = binary.was_compiled};

  // A binary is loaded once, however many requests lead to it.
  const cache::Digest key = cache::KeyBuilder("function/1")
                                .add("binary", cache::digest_of(binary.bytes))
                                .add("symbol", kernel.info.symbol)
                                .finish();
  if (const Lock lock(mutex_); functions_.contains(key)) {
    kernel.function = functions_[key].get();
    return kernel;
  }
  // With no lock held: a load may wait for the device.
  const auto start = std::chrono::steady_clock::now();
  auto function = driver.load(info.ordinal, binary.bytes, kernel.info);
  if (supplier_.settings.print_load_time) {
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    supplier_.context.log(LogLevel::info, fmt::format("loaded {} on device {} in {:.2f} ms",
                                                      kernel.name, info.ordinal, time.count()));
  }
  const Lock lock(mutex_);
  kernel.function = functions_.try_emplace(key, std::move(function)).first->second.get();
  return kernel;
}

}  // namespace stoker::core
