#include "runtime/api/diagnose.hpp"

#include <fmt/core.h>

#include "runtime/action/programs.hpp"

namespace stoker::core {

namespace {

// Compiles a trial kernel, since a toolkit can answer every question and still not work. Returns
// the toolchain's version. Throws ToolchainError.
std::string prove(const compile::Toolchain& toolchain, const std::string& target,
                  KernelCompiler& compiler) {
  const compile::Recipe recipe =
      compiler.request({.text = toolchain.trial_source()}, target).recipe;
  compile::CompileDir questions(compiler.env, recipe);
  const compile::CompilerInfo info = toolchain.probe(recipe, questions);
  try {
    compile::CompileDir dir(compiler.env, recipe);
    const auto translation = toolchain.translate(recipe, {&recipe.entry, 1}, info, dir);
    toolchain.assemble(recipe, translation.parts.front().code, info, dir);
  } catch (const CompileError& error) {
    throw ToolchainError(fmt::format("{} cannot compile an empty kernel for {}:\n{}", info.version,
                                     target, error.what()));
  }
  return info.version;
}

}  // namespace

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
    status.toolchain =
        fmt::format("{} ({})", prove(*toolchain, target, compiler), toolchain->programs().front());
  } catch (const action::NoToolchain& error) {
    status.toolchain_problem = fmt::format("{}{}", kNotInstalled, error.what());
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
    const auto toolchain = backends::backend_for(fit.target).find_toolchain(compiler.settings);
    fit.toolchain = prove(*toolchain, fit.target, compiler);
    const std::string misfit = fit.can_run ? runtime.driver().misfit(fit.toolchain) : "";
    if (!misfit.empty()) throw ToolchainError(misfit);
    fit.can_compile = true;
  } catch (const Error& error) {
    fit.problems.emplace_back(error.what());
  }
  return fit;
}

}  // namespace stoker::core
