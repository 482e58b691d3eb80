#pragma once

#include <memory>
#include <span>
#include <string>

#include "runtime/action/log.hpp"
#include "runtime/compile/freshness.hpp"
#include "runtime/compile/request.hpp"
#include "runtime/compile/toolchain/toolchain.hpp"
#include "runtime/compile/toolchain/warm_directories.hpp"

namespace stoker::compile {

// A batch that the front end has been through.
struct Translated {
  std::shared_ptr<FreshnessChecker> checker;  // Keeps `identity` alive.
  const CompilerIdentity* identity;
  Translation translation;
  std::string inputs;
  std::string why_not_stored;
  double seconds = 0;
  action::standby::Usage standby_usage;
};

// The two steps from recipes to stored binaries. The scheduler decides when and on which thread
// they run. Thread-safe.
class Stages {
 public:
  // All of these must outlive it.
  Stages(const BackendFor& backend_for, const action::Log& log, Metrics& metrics,
         cache::Cache& store, action::StampCache& stamps)
      : backend_for_(backend_for), log_(log), metrics_(metrics), store_(store), stamps_(stamps) {}

  // Runs the front end on `recipe` for each of `entries`. `expects_more` says that other entries
  // of it are queued. Throws CompileError.
  Translated translate(const Recipe& recipe, std::span<const std::string> entries,
                       bool expects_more, const std::shared_ptr<FreshnessChecker>& checker,
                       const ProcessEnv& env);

  // Makes the binary of one of the batch's parts, and stores it. Throws CompileError.
  Artifact finish(const Request& request, const Translated& batch, const Translation::Part& part,
                  const ProcessEnv& env);

 private:
  const BackendFor& backend_for_;
  const action::Log& log_;
  Metrics& metrics_;
  cache::Cache& store_;
  action::StampCache& stamps_;
  WarmDirectories warm_directories_;
};

}  // namespace stoker::compile
