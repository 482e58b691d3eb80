#pragma once

#include <memory>
#include <span>
#include <string>

#include "runtime/compile/context.hpp"
#include "runtime/compile/freshness.hpp"
#include "runtime/compile/request.hpp"
#include "runtime/compile/toolchain/toolchain.hpp"

// The two steps from recipes to stored binaries. When they run, and on which thread, is up to
// Build.

namespace stoker::compile {

// A batch that the front end has been through.
struct Translated {
  std::shared_ptr<FreshnessChecker> checker;  // Keeps the installation alive.
  const CompilerIdentity* identity;
  Translation translation;
  std::string headers;
  std::string why_not_stored;
};

// Runs the front end on `recipe` for each of `entries`. Throws CompileError.
Translated translate(const Recipe& recipe, std::span<const std::string> entries,
                     const std::shared_ptr<FreshnessChecker>& checker, const ProcessEnv& host,
                     Context& context);

// Makes the binary of one of the batch's parts, and stores it. Throws CompileError.
Artifact finish(const Request& request, const Translated& batch, const Translation::Part& part,
                const ProcessEnv& host, Context& context);

}  // namespace stoker::compile
