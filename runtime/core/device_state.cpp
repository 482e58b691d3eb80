#include "runtime/core/device_state.hpp"

#include <fmt/core.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>

#include "base/fork.hpp"
#include "runtime/backends/backend.hpp"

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

templates::Scope specialized(const BoundTemplate& origin, Values values) {
  templates::Scope scope = origin.facts;
  origin.definition.bind(scope, values);
  origin.definition.specialize(scope);
  return scope;
}

}  // namespace

const LoadedKernel& DeviceState::kernel(Name template_name, Values values,
                                        const LookupOptions& options) {
  if (values.size() > kMostValues)
    throw InputError(fmt::format("a call takes at most {} values", kMostValues));
  const cache::Digest call = hash_call(template_name, values, supplier_.generation());
  if (const LoadedKernel* kernel = recent_.find(call)) {
    memory_hits.raise();
    return *kernel;
  }
  const BoundTemplate& origin = bound(template_name);
  const LoadedKernel& kernel = specialization(origin, specialized(origin, values), options);
  if (!kernel.is_fallback) recent_.store(call, &kernel);
  return kernel;
}

void DeviceState::call(Name template_name, List<Argument> arguments, const CallOptions& options) {
  const BoundTemplate& origin = bound(template_name);
  templates::Scope scope = origin.facts;
  origin.definition.bind(scope, options.values);
  origin.definition.infer(scope, arguments);
  origin.definition.specialize(scope);
  specialization(origin, scope, {options.on_miss, options.stream}).call(scope, arguments, options);
}

const LoadedKernel& DeviceState::kernel(const Source& source, std::string_view kernel_name,
                                        const LookupOptions& options) {
  const Wanted wanted = want(supplier_.request(source, info.target), kernel_name);
  const LoadedKernel* kernel = loaded(wanted.id);
  return kernel != nullptr ? *kernel
                           : acquire(wanted, options.on_miss.value_or(supplier_.policy()));
}

std::shared_ptr<Ticket> DeviceState::request(Name template_name, Values values) {
  const BoundTemplate& origin = bound(template_name);
  const templates::Scope scope = specialized(origin, values);
  const LoadedKernel* kernel = loaded(id_of(origin, scope));
  return kernel != nullptr ? std::make_shared<Ticket>(*kernel)
                           : queue_.submit(order_for(want(origin, scope), false));
}

std::shared_ptr<Ticket> DeviceState::request(const Source& source, std::string_view kernel_name) {
  const Wanted wanted = want(supplier_.request(source, info.target), kernel_name);
  const LoadedKernel* kernel = loaded(wanted.id);
  return kernel != nullptr ? std::make_shared<Ticket>(*kernel)
                           : queue_.submit(order_for(wanted, false));
}

const BoundTemplate& DeviceState::bound(Name template_name) {
  const std::uint64_t generation = supplier_.generation();
  const cache::Digest key{generation, template_name.hash() + generation};
  if (const BoundTemplate* origin = templates_.find(key)) return *origin;
  const templates::Template definition = supplier_.find_template(template_name.text());
  const templates::Section section =
      backends::backend_for(info.target).dialect(info.target).section;
  const Lock lock(mutex_);
  return templates_.insert(
      key, {definition, section, definition.scope(info.facts), next_template_id_++});
}

cache::Digest DeviceState::id_of(const BoundTemplate& origin, const templates::Scope& scope) {
  const auto params = origin.definition.params(scope);
  return hash_words(params.data(), params.size(), origin.id);
}

const LoadedKernel* DeviceState::loaded(const cache::Digest& id) {
  const LoadedKernel* kernel = kernels_.find(id);
  if (kernel != nullptr) memory_hits.raise();
  return kernel;
}

const LoadedKernel& DeviceState::specialization(const BoundTemplate& origin,
                                                const templates::Scope& scope,
                                                const LookupOptions& options) {
  const cache::Digest id = id_of(origin, scope);
  if (const LoadedKernel* kernel = loaded(id)) return *kernel;

  OnMiss policy = options.on_miss.value_or(supplier_.policy());
  // A graph would keep the general kernel for good.
  if (policy == OnMiss::fallback && driver.is_capturing(info.ordinal, options.stream))
    policy = OnMiss::warn;
  const LoadedKernel* kernel = policy == OnMiss::fallback ? stand_ins_.find(id) : nullptr;
  if (kernel == nullptr) kernel = &acquire(want(origin, scope), policy);
  if (kernel->is_fallback) {
    ++supplier_.context.fallbacks;
    order_exact(id, origin, scope);
  }
  return *kernel;
}

DeviceState::Wanted DeviceState::want(const BoundTemplate& origin,
                                      const templates::Scope& scope) const {
  return {.id = id_of(origin, scope),
          .request = supplier_.request(origin.definition, scope, info.target),
          .origin = &origin,
          .params = origin.definition.with_params(origin.facts, scope)};
}

DeviceState::Wanted DeviceState::want(compile::Request request,
                                      std::string_view kernel_name) const {
  const cache::Digest id = cache::KeyBuilder("source kernel/1")
                               .add("request", request.local_key())
                               .add("kernel", kernel_name)
                               .add("generation", std::to_string(supplier_.generation()))
                               .finish();
  return {id, std::move(request), std::string(kernel_name)};
}

}  // namespace stoker::core
