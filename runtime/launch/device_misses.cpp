// What a device does about a kernel that is not loaded: the miss policy, and loading.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <thread>
#include <vector>

#include "base/fork.hpp"
#include "runtime/launch/device_state.hpp"
#include "runtime/launch/kernel_names.hpp"

namespace stoker::core {
namespace {

constexpr std::chrono::seconds kFirstRetry{1};
constexpr std::chrono::hours kLatestRetry{1};
constexpr std::chrono::microseconds kLoadPause{200};

}  // namespace

const LoadedKernel& DeviceState::acquire(const CallRequest& wanted, OnMiss policy) {
  const LoadedKernel* kernel = nullptr;
  compiler_.may_wait([&](const std::stop_token& stop) { kernel = &acquire(wanted, policy, stop); });
  return *kernel;
}

const LoadedKernel& DeviceState::acquire(const CallRequest& wanted, OnMiss policy,
                                         const std::stop_token& stop) {
  std::vector<compile::Request> requests;
  requests.reserve(wanted.kernels.size());
  for (const KernelRequest& kernel : wanted.kernels) requests.push_back(kernel.request);
  const std::vector<std::size_t> misses =
      compiler_.lookup.look_up(requests, false, [&](std::size_t i, compile::Artifact hit) {
        load(wanted.kernels[i], compiler_.accept_for_loading(requests[i], std::move(hit)));
      });
  if (misses.empty()) return whole(wanted.id);
  CallRequest rest{wanted.id, {}, wanted.params};
  for (const std::size_t i : misses) rest.kernels.push_back(wanted.kernels[i]);

  const KernelRequest& first = rest.kernels.front();
  if (policy == OnMiss::fallback && first.origin != nullptr &&
      first.origin->definition.has_fallback())
    return fallback_for(rest, stop);
  const std::string missing = fmt::format(
      "{} for {} is not in the store", compile::name_of(first.request, misses.size()), info.target);
  if (policy == OnMiss::error)
    throw MissError(missing +
                    ", and the miss policy forbids compiling it. Add it to the plan; `stoker why` "
                    "says what differs");
  if (policy != OnMiss::compile)
    compiler_.log.warn(missing + "; the request waits for the compiler");

  const auto future = start(rest, Start::compile);
  try {
    future->wait_until(Clock::Time::max(), stop);
  } catch (const Cancelled&) {
    future->cancel();
    throw;
  }
  return future->result();
}

const LoadedKernel& DeviceState::fallback_for(const CallRequest& wanted,
                                              const std::stop_token& stop) {
  const BoundTemplate& origin = *wanted.kernels.front().origin;
  if (is_due(wanted.id)) start_attempt(wanted, Start::compile_behind_fallback);

  // The first request of all waits for the fallback kernel, unless a plan or seal() has brought it.
  const templates::Scope general_scope = origin.definition.fallback(wanted.params);
  const LoadedKernel* general = kernels_.find(id_of(origin, general_scope));
  LoadedKernel fallback = general != nullptr
                              ? *general
                              : acquire(want_all(origin, general_scope), OnMiss::compile, stop);
  fallback.is_fallback = true;
  fallback.params = wanted.params;
  fallback.parameters = {};
  const Lock lock(mutex_);
  return fallbacks_.insert(wanted.id, std::move(fallback));
}

// Whether the caller should start the compile behind a fallback kernel. A failure may be temporary,
// as when memory was short, so it is tried again at growing intervals.
bool DeviceState::is_due(const Digest& id) {
  const Clock::Time now = compiler_.clock().now();
  std::shared_ptr<Future> running;
  {
    const Lock lock(mutex_);
    running = attempts_[id].future;
  }
  if (running && !running->ready()) return false;
  const Lock lock(mutex_);
  Attempt& attempt = attempts_[id];
  if (running && attempt.future == running) {
    attempt.future = nullptr;
    attempt.pause = std::clamp<Clock::Duration>(2 * attempt.pause, kFirstRetry, kLatestRetry);
    attempt.next_try = now + attempt.pause;
  }
  if (attempt.future || now < attempt.next_try) return false;
  attempt.next_try = now + kFirstRetry;  // Keeps other threads out until the future is there.
  return true;
}

void DeviceState::start_attempt(const CallRequest& wanted, Start how) {
  std::shared_ptr<Future> future = start(wanted, how);
  const Lock lock(mutex_);
  attempts_[wanted.id].future = std::move(future);
}

void DeviceState::load_fallback_kernels() {
  std::map<Digest, std::pair<const BoundTemplate*, templates::Scope>> missing;
  {
    const Lock lock(mutex_);
    kernels_.for_each([&](const LoadedKernel& kernel) {
      if (kernel.origin == nullptr || !kernel.origin->definition.has_fallback() ||
          kernel.origin->generation != compiler_.generation())
        return;
      templates::Scope general = kernel.origin->definition.fallback(kernel.params);
      general.step = 0;
      const Digest id = id_of(*kernel.origin, general);
      if (kernels_.find(id) == nullptr) missing.try_emplace(id, kernel.origin, general);
    });
  }
  std::vector<std::shared_ptr<Future>> futures;
  futures.reserve(missing.size());
  for (const auto& [id, general] : missing)
    futures.push_back(start(want_all(*general.first, general.second), Start::look_up));
  for (const auto& future : futures) {
    future->wait_until(Clock::Time::max());
    try {
      future->result();
    } catch (const Error& error) {
      compiler_.log.warn(fmt::format("a fallback kernel is not available: {}", error.what()));
    }
  }
}

std::shared_ptr<Future> DeviceState::start(const CallRequest& wanted, Start how) {
  Future::Work work{.known_to_miss = how != Start::look_up,
                    .result = [this, id = wanted.id]() -> auto& { return whole(id); }};
  for (const KernelRequest& kernel : wanted.kernels) work.requests.push_back(kernel.request);
  work.load = [this, kernels = wanted.kernels, how](std::size_t index, compile::Outcome outcome) {
    const KernelRequest& kernel = kernels[index];
    if (kernels_.find(kernel.id) != nullptr) return;
    try {
      load(kernel, compiler_.accept_for_loading(kernel.request, std::move(outcome)));
    } catch (const Error& error) {
      // No caller waits for this one, so its error would go unheard.
      if (how == Start::compile_behind_fallback && !compiler_.is_cancelled())
        compiler_.log.warn(
            fmt::format("{} stays on its fallback: {}", kernel.request.name(), error.what()));
      throw;
    }
  };
  return Future::start(compiler_, std::move(work));
}

const LoadedKernel& DeviceState::load(const KernelRequest& wanted, const AcceptedBinary& binary) {
  const bool is_named = !wanted.kernel_name.empty();
  LoadedKernel kernel{
      .info = pick_kernel(binary.kernels, is_named ? wanted.kernel_name : binary.symbol),
      .name = is_named ? wanted.kernel_name : wanted.request.name(),
      .key = binary.key,
      .was_compiled = binary.was_compiled,
      .origin = wanted.origin,
      .params = wanted.params};
  kernel.function = function_for(binary, kernel);
  kernel.types = parameter_types(kernel.info, wanted.request.recipe.text);
  kernel.parameters = parameter_list(kernel.info, kernel.types);
  const Lock lock(mutex_);
  const LoadedKernel& result = kernels_.insert(wanted.id, std::move(kernel));
  if (wanted.params.step != 0) join_steps(*wanted.origin, wanted.params);
  return result;
}

// Lists the whole call once its last step is loaded. The caller holds the lock.
void DeviceState::join_steps(const BoundTemplate& origin, templates::Scope params) {
  params.step = 0;
  std::optional<LoadedKernel> call;
  std::vector<const LoadedKernel*> steps(origin.definition.step_count());
  KeyBuilder key("steps/1");
  for (const templates::Scope& scope : origin.definition.steps(params)) {
    const LoadedKernel* step = kernels_.find(id_of(origin, scope));
    if (step == nullptr) return;
    steps[scope.step - 1] = step;
    key.add("step", step->key);
    if (!call) call = *step;
    call->was_compiled |= step->was_compiled;
  }
  call->name = origin.definition.name();
  call->key = key.finish().hex();
  call->params = params;
  call->parameters = {};
  call->steps = std::move(steps);
  kernels_.insert(id_of(origin, params), std::move(*call));
}

// The lock waits for a thread that has listed the last step, and not yet the whole.
const LoadedKernel& DeviceState::whole(const Digest& id) {
  const Lock lock(mutex_);
  return *kernels_.find(id);
}

// A binary is loaded once, however many requests and threads lead to it.
const backends::Function* DeviceState::function_for(const AcceptedBinary& binary,
                                                    const LoadedKernel& kernel) {
  const Digest key = KeyBuilder("function/1")
                         .add("binary", binary.digest)
                         .add("symbol", kernel.info.symbol)
                         .finish();
  for (;; std::this_thread::sleep_for(kLoadPause)) {
    const Lock lock(mutex_);
    Load& known = functions_[key];
    if (known.function) return known.function.get();
    if (std::exchange(known.process, ::getpid()) != ::getpid()) break;
  }
  const auto end_with = [&](std::unique_ptr<backends::Function> function) {
    const Lock lock(mutex_);
    return (functions_[key] = {std::move(function)}).function.get();
  };

  // With no lock held: a load may wait for the device.
  compile::Metrics& metrics = compiler_.metrics;
  const action::Span span(metrics.trace, "load", kernel.name, &metrics.load_seconds);
  const backends::Function* function = nullptr;
  try {
    function = end_with(driver.load(info.ordinal, {binary.bytes, binary.digest}, kernel.info));
  } catch (...) {
    end_with(nullptr);
    throw;
  }
  ++metrics.loaded;
  if (compiler_.settings.print_load_time) {
    compiler_.log.info(fmt::format("loaded {} on device {} in {:.2f} ms", kernel.name, info.ordinal,
                                   1000 * span.seconds()));
  }
  return function;
}

}  // namespace stoker::core
