#include "runtime/api/diagnose.hpp"

#include <fmt/core.h>

namespace stoker::core {

BackendStatus diagnose(const backends::Backend& backend, KernelCompiler& compiler) {
  const Settings& settings = compiler.settings;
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
    const compile::Recipe recipe = compiler.request(Source(), target).recipe;
    compile::CompileDir dir(compiler.env, recipe);
    status.toolchain = fmt::format("{} ({})", toolchain->probe(recipe, dir).version,
                                   toolchain->programs().front());
  } catch (const Error& error) {
    status.toolchain_problem = error.what();
  }
  return status;
}

Fit probe(RuntimeState& runtime) {
  KernelCompiler& compiler = runtime.compiler;
  Fit fit{.target = compiler.settings.target};
  try {
    fit.driver = runtime.driver().version();
    const DeviceInfo& device = runtime.current_device().info;
    fit.target = device.target;
    fit.on_cpu = device.is_cpu;
    fit.can_run = true;
  } catch (const Error& error) {
    fit.problems.emplace_back(error.what());
  }
  if (fit.target.empty()) return fit;

  try {
    const compile::Recipe recipe = compiler.request(Source(), fit.target).recipe;
    fit.toolchain = compiler.lookup.new_checker()->identity(recipe).probe.version;
    const std::string misfit = fit.can_run ? runtime.driver().misfit(fit.toolchain) : "";
    if (!misfit.empty()) throw ToolchainError(misfit);
    fit.can_compile = true;
  } catch (const Error& error) {
    fit.problems.emplace_back(error.what());
  }
  return fit;
}

}  // namespace stoker::core
