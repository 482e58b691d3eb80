#include "runtime/core/diagnose.hpp"

#include <fmt/core.h>

namespace stoker::core {

BackendStatus diagnose(const backends::Backend& backend, Supplier& supplier) {
  const Settings& settings = supplier.settings;
  BackendStatus status{.name = std::string(backend.name())};
  std::string target = backend.owns(settings.target) ? settings.target : "";
  try {
    const auto driver = backend.open_driver(settings, target);
    status.driver = driver->version();
    for (int ordinal = 0; ordinal < driver->device_count(); ++ordinal)
      status.devices.push_back(driver->describe(ordinal));
  } catch (const Error& error) {
    status.driver_problem = error.what();
  }

  if (target.empty())
    target = status.devices.empty() ? backend.targets().front() : status.devices.front().target;
  try {
    const auto toolchain = backend.find_toolchain(settings);
    const compile::Recipe recipe = supplier.request(Source(), target).recipe;
    compile::Workspace workspace(supplier.context.host, recipe);
    status.toolchain = fmt::format("{} ({})", toolchain->probe(recipe, workspace).version,
                                   toolchain->programs().front());
  } catch (const Error& error) {
    status.toolchain_problem = error.what();
  }
  return status;
}

}  // namespace stoker::core
