// What a device does about a kernel that is not loaded: the miss policy, and loading.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <vector>

#include "base/fork.hpp"
#include "runtime/launch/device_state.hpp"
#include "runtime/launch/kernel_names.hpp"

namespace stoker::core {

const LoadedKernel& DeviceState::acquire(const Wanted& wanted, OnMiss policy) {
  const LoadedKernel* kernel = nullptr;
  compiler_.may_wait([&](const std::stop_token& stop) { kernel = &acquire(wanted, policy, stop); });
  return *kernel;
}

const LoadedKernel& DeviceState::acquire(const Wanted& wanted, OnMiss policy,
                                         const std::stop_token& stop) {
  const compile::Request& request = wanted.request;
  const LoadedKernel* stored = nullptr;
  compiler_.look_up({&request, 1}, {.on_outcome = [&](std::size_t, compile::Outcome outcome) {
                      stored = &load(wanted, compiler_.accept(request, std::move(outcome)));
                    }});
  if (stored != nullptr) return *stored;

  if (policy == OnMiss::fallback && wanted.origin != nullptr &&
      wanted.origin->definition.has_fallback())
    return fallback_for(wanted, stop);
  const std::string missing =
      fmt::format("{} for {} is not in the store", request.name(), info.target);
  if (policy == OnMiss::error)
    throw MissError(missing +
                    ", and the miss policy forbids compiling it. Add it to the plan; `stoker why` "
                    "says what differs");
  if (policy != OnMiss::compile)
    compiler_.context.log(LogLevel::warning, missing + "; the request waits for the compiler");

  const auto ticket = queue_.submit(order_for(wanted, true));
  try {
    ticket->wait_until(std::chrono::steady_clock::time_point::max(), stop);
  } catch (const Cancelled&) {
    ticket->cancel();
    throw;
  }
  return ticket->result();
}

const LoadedKernel& DeviceState::fallback_for(const Wanted& wanted, const std::stop_token& stop) {
  const BoundTemplate& origin = *wanted.origin;
  Order exact = order_for(wanted, true);
  exact.warn_on_failure = true;
  if (const Lock lock(mutex_); !attempts_.contains(wanted.id))
    attempts_[wanted.id].ticket = queue_.submit(std::move(exact));

  // The first request of all waits for the fallback kernel, unless a plan or seal() has brought it.
  const templates::Scope general_scope = origin.definition.fallback(wanted.params);
  const LoadedKernel* general = kernels_.find(id_of(origin, general_scope));
  LoadedKernel fallback =
      general != nullptr ? *general : acquire(want(origin, general_scope), OnMiss::compile, stop);
  fallback.is_fallback = true;
  fallback.params = wanted.params;
  const Lock lock(mutex_);
  return fallbacks_.insert(wanted.id, std::move(fallback));
}

// A failure may pass, as when memory was short, so it is tried again at growing intervals.
void DeviceState::order_exact(const Digest& id, const BoundTemplate& origin,
                              const templates::Scope& scope) {
  const Lock lock(mutex_);
  Attempt& attempt = attempts_[id];
  if (attempt.ticket && !attempt.ticket->ready()) return;
  const auto now = std::chrono::steady_clock::now();
  if (attempt.ticket) {
    attempt.ticket = nullptr;
    attempt.pause =
        std::clamp(2 * attempt.pause, std::chrono::seconds(1), std::chrono::seconds(3600));
    attempt.next_try = now + attempt.pause;
  } else if (now >= attempt.next_try) {
    attempt.ticket = queue_.submit(order_for(want(origin, scope), false));
  }
}

void DeviceState::load_fallback_kernels() {
  std::map<Digest, std::pair<const BoundTemplate*, templates::Scope>> missing;
  {
    const Lock lock(mutex_);
    kernels_.for_each([&](const LoadedKernel& kernel) {
      if (kernel.origin == nullptr || !kernel.origin->definition.has_fallback() ||
          kernel.origin->generation != compiler_.generation())
        return;
      const templates::Scope general = kernel.origin->definition.fallback(kernel.params);
      const Digest id = id_of(*kernel.origin, general);
      if (kernels_.find(id) == nullptr) missing.try_emplace(id, kernel.origin, general);
    });
  }
  std::vector<std::shared_ptr<Ticket>> tickets;
  tickets.reserve(missing.size());
  for (const auto& [id, general] : missing)
    tickets.push_back(queue_.submit(order_for(want(*general.first, general.second), false)));
  for (const auto& ticket : tickets) {
    ticket->wait_until(std::chrono::steady_clock::time_point::max());
    try {
      ticket->result();
    } catch (const Error& error) {
      compiler_.context.log(LogLevel::warning,
                            fmt::format("a fallback kernel is not available: {}", error.what()));
    }
  }
}

Order DeviceState::order_for(const Wanted& wanted, bool known_to_miss) {
  return {.device = this,
          .id = wanted.id,
          .request = wanted.request,
          .load = [this, wanted](const Binary& binary) -> const LoadedKernel& {
            return load(wanted, binary);
          },
          .known_to_miss = known_to_miss};
}

const LoadedKernel& DeviceState::load(const Wanted& wanted, const Binary& binary) {
  const bool is_named = !wanted.kernel_name.empty();
  LoadedKernel kernel{
      .info = pick_kernel(binary.kernels, is_named ? wanted.kernel_name : binary.symbol),
      .name = is_named ? wanted.kernel_name : wanted.request.name(),
      .key = binary.key,
      .was_compiled = binary.was_compiled,
      .origin = wanted.origin,
      .params = wanted.params};
  kernel.function = function_for(binary, kernel);
  const Lock lock(mutex_);
  return kernels_.insert(wanted.id, std::move(kernel));
}

// A binary is loaded once, however many requests lead to it.
const backends::Function* DeviceState::function_for(const Binary& binary,
                                                    const LoadedKernel& kernel) {
  const Digest key = KeyBuilder("function/1")
                         .add("binary", digest_of(binary.bytes))
                         .add("symbol", kernel.info.symbol)
                         .finish();
  if (const Lock lock(mutex_); functions_.contains(key)) return functions_[key].get();

  // With no lock held: a load may wait for the device.
  compile::Context& context = compiler_.context;
  const action::Span span(context.trace, "load", kernel.name, &context.load_seconds);
  auto function = driver.load(info.ordinal, binary.bytes, kernel.info);
  ++context.loaded;
  if (compiler_.settings.print_load_time) {
    context.log(LogLevel::info, fmt::format("loaded {} on device {} in {:.2f} ms", kernel.name,
                                            info.ordinal, 1000 * span.seconds()));
  }
  const Lock lock(mutex_);
  return functions_.try_emplace(key, std::move(function)).first->second.get();
}

}  // namespace stoker::core
