#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/kernel.hpp>
#include <stoker/plan.hpp>

#include "runtime/backends/driver.hpp"
#include "runtime/compile/compiler_backend.hpp"
#include "runtime/compile/recipe.hpp"
#include "runtime/compile/toolchain/toolchain.hpp"
#include "runtime/settings/settings.hpp"
#include "templates/manifest/template.hpp"

namespace stoker::backends {

// One toolchain and one driver, and what both know of their targets. It has no state. Only
// find_toolchain() and open_driver() look at the machine, so keys are the same on every machine.
class Backend : public compile::CompilerBackend {
 public:
  virtual std::string_view name() const = 0;
  // The usual targets, for hints. The first is tried by `stoker doctor`.
  virtual std::vector<std::string> targets() const = 0;
  virtual bool owns(std::string_view target) const = 0;
  virtual templates::Dialect dialect(std::string_view target) const = 0;
  // The facts that a target alone decides, such as "target.arch".
  virtual Facts facts(std::string_view target) const = 0;

  // Adds the default flags, the effect of the settings, the variables that change the compiler's
  // output, and the back end's own include directories. compile::normalize() runs next. Throws
  // InputError.
  virtual void complete(compile::Recipe& recipe, const Settings& settings) const = 0;

  // Throws NoDevice, or DriverError if the driver is there but fails. `target` may be empty.
  virtual std::unique_ptr<Driver> open_driver(const Settings& settings,
                                              std::string_view target) const = 0;
};

// In the order in which they are tried for a device. The last runs on the CPU.
std::span<const Backend* const> all_backends();

// Throws InputError for a target that none owns.
const Backend& backend_for(std::string_view target,
                           std::span<const Backend* const> backends = all_backends());

}  // namespace stoker::backends
