#include "runtime/launch/device_state.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>

#include "base/fork.hpp"
#include "runtime/backends/backend.hpp"
#include "runtime/launch/prepared_call.hpp"

namespace stoker::core {
namespace {

// It takes no seed: on short input, a small change of XXH3's seed can cancel one of the words.
Digest hash_words(const void* words, std::size_t count) {
  const XXH128_hash_t hash = XXH3_128bits(words, count * sizeof(std::uint64_t));
  return {hash.high64, hash.low64};
}

// Gathers all that tells one call from another, to be hashed once.
class CallWords {
 public:
  CallWords(Name template_name, std::uint64_t generation, Values values) {
    add(template_name.hash());
    add(generation);
    for (const auto& [name, value] : values) add(name.hash(), value);
  }

  void add(std::uint64_t word) {
    if (count_ < words_.size()) words_[count_] = word;
    ++count_;
  }

  void add(const Argument& argument) {
    if (const auto* tensor = std::get_if<Tensor>(&argument)) {
      // A template may ask for an alignment.
      const auto address = reinterpret_cast<std::uintptr_t>(tensor->data());
      add(1 | (tensor->is_dense() ? 0 : 0x40) | (address == 0 ? 0x80 : 0) |
          (address % Tensor::kMaxAlignment) << 24 |
          static_cast<std::uint64_t>(tensor->dtype()) << 8 | tensor->shape().size() << 16);
      for (const std::int64_t extent : tensor->shape()) add(static_cast<std::uint64_t>(extent));
      for (std::size_t axis = 0; !tensor->is_dense() && axis < tensor->shape().size(); ++axis)
        add(static_cast<std::uint64_t>(tensor->stride(axis)));
    } else if (const auto* bytes = std::get_if<Bytes>(&argument)) {
      add(2 | (bytes->data == nullptr ? 0x80 : 0) | bytes->size << 8);
    } else {
      add(3, std::get<Value>(argument));
    }
  }

  // Nothing for a call that is too long to be remembered.
  std::optional<Digest> hash() const {
    if (count_ > words_.size()) return std::nullopt;
    return hash_words(words_.data(), count_);
  }

 private:
  void add(std::uint64_t label, const Value& value) {
    // The kind goes in the top bits, where similar names do not differ by small amounts.
    add(label ^ (static_cast<std::uint64_t>(value.kind()) << 61));
    add(value.bits());
  }

  std::array<std::uint64_t, 128> words_;
  std::uint32_t count_ = 0;  // Not of the words' type, so that it can stay in a register.
};

}  // namespace

const LoadedKernel& DeviceState::kernel(Name template_name, Values values,
                                        const LookupOptions& options) {
  const auto call = CallWords(template_name, compiler_.generation(), values).hash();
  if (const LoadedKernel* kernel = call ? recent_.find(*call) : nullptr) {
    memory_hits.raise();
    return *kernel;
  }
  const BoundTemplate& origin = bound(template_name);
  const LoadedKernel& kernel =
      specialization(origin, origin.specialized(origin.facts, values), options);
  if (call && !kernel.is_fallback) recent_.store(*call, &kernel);
  return kernel;
}

[[gnu::flatten]] void DeviceState::call(Name template_name, List<Argument> arguments,
                                        const CallOptions& options) {
  CallWords words(template_name, compiler_.generation(), options.values);
  words.add(serial_ << 2 | (options.cooperative ? 2 : 0) | (options.dependent ? 1 : 0));
  for (const Argument& argument : arguments) words.add(argument);
  const auto key = words.hash();
  PreparedCall* prepared = key ? PreparedCalls::find(*key) : nullptr;
  if (prepared == nullptr) return call_anew(template_name, arguments, options, key);
  memory_hits.raise();
  prepared->launch(arguments, options.stream);
}

void DeviceState::call_anew(Name template_name, List<Argument> arguments,
                            const CallOptions& options, std::optional<Digest> key) {
  const BoundTemplate& origin = bound(template_name);
  templates::Scope scope = origin.specialized(origin.facts, options.values, arguments);
  const LoadedKernel& kernel = specialization(origin, scope, {options.on_miss, options.stream});
  templates::PackedArguments packed;
  const auto config = kernel.call(scope, arguments, options, packed);
  if (!key || !config || kernel.is_fallback || packed.count > PreparedCall::kMostArguments) return;
  if (PreparedCall* place = PreparedCalls::make_room(*key))
    place->prepare(kernel, *config, packed, arguments);
}

std::vector<std::size_t> DeviceState::workspace_bytes(Name template_name, List<Argument> arguments,
                                                      Values values) {
  const BoundTemplate& origin = bound(template_name);
  return origin.definition.workspace_bytes(origin.specialized(origin.facts, values, arguments));
}

const LoadedKernel& DeviceState::kernel(const Source& source, std::string_view kernel_name,
                                        const LookupOptions& options) {
  const KernelRequest wanted = want(compiler_.request(source, info.target), kernel_name);
  const LoadedKernel* kernel = loaded(wanted.id);
  return kernel != nullptr ? *kernel
                           : acquire(wanted, options.on_miss.value_or(compiler_.policy()));
}

std::shared_ptr<Future> DeviceState::request(Name template_name, Values values) {
  const BoundTemplate& origin = bound(template_name);
  const templates::Scope scope = origin.specialized(origin.facts, values);
  const LoadedKernel* kernel = loaded(id_of(origin, scope));
  return kernel != nullptr ? std::make_shared<Future>(*kernel)
                           : start(want(origin, scope), Start::look_up);
}

std::shared_ptr<Future> DeviceState::request(const Source& source, std::string_view kernel_name) {
  const KernelRequest wanted = want(compiler_.request(source, info.target), kernel_name);
  const LoadedKernel* kernel = loaded(wanted.id);
  return kernel != nullptr ? std::make_shared<Future>(*kernel) : start(wanted, Start::look_up);
}

const BoundTemplate& DeviceState::bound(Name template_name) {
  const std::uint64_t generation = compiler_.generation();
  const Digest key{generation, template_name.hash() + generation};
  if (const BoundTemplate* origin = templates_.find(key)) return *origin;
  const templates::Template definition =
      compiler_.tunings.tuned(template_name.text(), info.target, info.name);
  const templates::Section section =
      compiler_.backend_for(info.target).dialect(info.target).section;
  const Lock lock(mutex_);
  return templates_.insert(
      key, {definition, section, definition.scope(info.facts), next_template_id_++, generation});
}

Digest DeviceState::id_of(const BoundTemplate& origin, const templates::Scope& scope) {
  const auto params = origin.definition.params(scope);
  std::array<std::uint64_t, 1 + templates::Scope::kSlots> words;
  words[0] = origin.id;
  std::ranges::copy(params, words.begin() + 1);
  return hash_words(words.data(), 1 + params.size());
}

const LoadedKernel* DeviceState::loaded(const Digest& id) {
  const LoadedKernel* kernel = kernels_.find(id);
  if (kernel != nullptr) memory_hits.raise();
  return kernel;
}

const LoadedKernel& DeviceState::specialization(const BoundTemplate& origin,
                                                const templates::Scope& scope,
                                                const LookupOptions& options) {
  const Digest id = id_of(origin, scope);
  if (const LoadedKernel* kernel = loaded(id)) return *kernel;

  OnMiss policy = options.on_miss.value_or(compiler_.policy());
  // A graph would keep the fallback kernel for good.
  if (policy == OnMiss::fallback && driver.is_capturing(info.ordinal, options.stream))
    policy = OnMiss::warn;
  const LoadedKernel* kernel = policy == OnMiss::fallback ? fallbacks_.find(id) : nullptr;
  if (kernel == nullptr) kernel = &acquire(want(origin, scope), policy);
  if (kernel->is_fallback) {
    ++compiler_.metrics.fallbacks;
    if (is_due(id)) start_attempt(want(origin, scope), Start::look_up);
  }
  return *kernel;
}

KernelRequest DeviceState::want(const BoundTemplate& origin, const templates::Scope& scope) const {
  return want(origin, scope, compiler_.request(origin.definition, scope, info.target));
}

KernelRequest DeviceState::want(const BoundTemplate& origin, const templates::Scope& scope,
                                compile::Request request) {
  return {.id = id_of(origin, scope),
          .request = std::move(request),
          .origin = &origin,
          .params = origin.definition.with_params(origin.facts, scope)};
}

KernelRequest DeviceState::want(compile::Request request, std::string_view kernel_name) const {
  return want(std::move(request), kernel_name, compiler_.generation());
}

KernelRequest DeviceState::want(compile::Request request, std::string_view kernel_name,
                                std::uint64_t generation) {
  const Digest id = KeyBuilder("source kernel/1")
                        .add("request", request.local_key())
                        .add("kernel", kernel_name)
                        .add("generation", std::to_string(generation))
                        .finish();
  return {id, std::move(request), std::string(kernel_name)};
}

}  // namespace stoker::core
