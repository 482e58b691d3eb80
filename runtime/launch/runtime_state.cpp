#include "runtime/launch/runtime_state.hpp"

#include <fmt/core.h>

#include "base/fork.hpp"
#include "base/text.hpp"

namespace stoker::core {
namespace {

const backends::Backend* chosen_backend(const KernelCompiler& compiler) {
  const Settings& settings = compiler.settings;
  const backends::Backend* chosen = nullptr;
  std::vector<std::string> names;
  for (const backends::Backend* backend : compiler.backends()) {
    if (names.emplace_back(backend->name()) == settings.backend) chosen = backend;
  }
  if (chosen == nullptr && !settings.backend.empty()) {
    throw InputError(fmt::format("{}: {}", settings.spelling("BACKEND"),
                                 unknown_name("back end", settings.backend, names)));
  }
  if (settings.target.empty()) return chosen;
  try {
    return &compiler.backend_for(settings.target);  // The more exact of the two wins.
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", settings.spelling("TARGET"), error.what()));
  }
}

}  // namespace

RuntimeState::RuntimeState(const RuntimeOptions& options, Dependencies dependencies)
    : compiler(options, std::move(dependencies)), backend_(chosen_backend(compiler)) {}

RuntimeState::Devices& RuntimeState::open_devices() {
  const Settings& settings = compiler.settings;
  std::vector<std::string> passed_over;
  {
    const Lock lock(mutex_);
    if (opened_) return *opened_;
    auto all = std::make_unique<Devices>();
    for (const backends::Backend* backend : compiler.backends()) {
      if (all->driver || (backend_ != nullptr && backend != backend_)) continue;
      try {
        all->driver = backend->open_driver(settings, settings.target);
      } catch (const backends::NoDevice& error) {
        // A driver that is there but fails is an error: kernels for the CPU would be of no use.
        if (backend_ != nullptr || backend == compiler.backends().back()) throw;
        passed_over.push_back(fmt::format("no {} device: {}", backend->name(), error.what()));
      }
    }
    for (int ordinal = 0; ordinal < all->driver->device_count(); ++ordinal) {
      auto& state = all->states.emplace_back();
      if (!settings.target.empty() && !all->driver->runs(ordinal, settings.target)) continue;
      DeviceInfo info = all->driver->describe(ordinal);
      if (!settings.target.empty()) info.target = settings.target;
      info.facts.merge(compiler.backend_for(info.target).facts(info.target));
      state = std::make_unique<DeviceState>(compiler, *all->driver, std::move(info));
    }
    opened_ = std::move(all);
    devices_.store(opened_.get(), std::memory_order_release);
  }
  for (const std::string& note : passed_over) compiler.log.debug(note);
  return *opened_;
}

DeviceState& RuntimeState::device(int ordinal) {
  if (ordinal < 0 || ordinal >= device_count()) {
    throw InputError(
        fmt::format("there is no device {}; the devices are 0 to {}", ordinal, device_count() - 1));
  }
  return usable(devices(), ordinal);
}

void RuntimeState::refuse_device(const Devices& all, int ordinal) const {
  const DeviceInfo info = all.driver->describe(ordinal);
  throw DriverError(fmt::format("kernels for {} do not run on device {} ({}), whose target is {}",
                                compiler.settings.target, ordinal, info.name, info.target));
}

std::vector<DeviceState*> RuntimeState::opened_devices() const {
  std::vector<DeviceState*> usable;
  const Devices* all = devices_.load(std::memory_order_acquire);
  if (all == nullptr) return usable;
  for (const auto& state : all->states) {
    if (state) usable.push_back(state.get());
  }
  return usable;
}

Destination RuntimeState::destination(std::string_view target) {
  const std::string name = target.empty() ? compiler.settings.target : to_lower(trim(target));
  if (!name.empty()) return {name, compiler.backend_for(name).facts(name)};
  const DeviceInfo& info = current_device().info;
  return {info.target, info.facts, info.name};
}

}  // namespace stoker::core
