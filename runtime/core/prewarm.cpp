#include "runtime/core/prewarm.hpp"

#include <fmt/core.h>

#include <map>
#include <unordered_set>

#include "runtime/compile/build.hpp"

namespace stoker::core {

ExpandedPlan expand(const Plan& plan, const std::vector<std::string>& targets,
                    RuntimeState& runtime) {
  Supplier& supplier = runtime.supplier;
  std::vector<std::string> chosen = targets.empty() ? plan.targets : targets;
  if (chosen.empty()) chosen.emplace_back();

  ExpandedPlan expanded;
  std::unordered_set<cache::Digest> seen;
  const auto add = [&](compile::Request request) {
    if (supplier.context.cancelled) throw Cancelled();
    if (seen.insert(compile::local_key_of(request)).second)
      expanded.requests.push_back(std::move(request));
  };
  for (const std::string& name : chosen) {
    Destination destination = runtime.destination(name);
    for (const auto& [fact, value] : plan.facts) destination.facts[fact] = value;
    for (const Plan::Item& item : plan.items) {
      if (const auto* sweep = std::get_if<Plan::Sweep>(&item)) {
        const templates::Template definition = supplier.find_template(sweep->template_name);
        expanded.combinations +=
            definition.enumerate(*sweep, destination.facts, [&](const templates::Scope& scope) {
              add(supplier.request(definition, scope, destination.target));
            });
      } else {
        ++expanded.combinations;
        add(supplier.request(std::get<Source>(item), destination.target));
      }
    }
  }
  return expanded;
}

PrewarmReport prewarm(const Plan& plan, const PrewarmOptions& options, RuntimeState& runtime) {
  Supplier& supplier = runtime.supplier;
  const ExpandedPlan expanded = expand(plan, options.targets, runtime);
  PrewarmProgress progress{.distinct = expanded.requests.size()};
  std::map<std::size_t, std::string> failures;

  const auto on_outcome = [&](std::size_t index, compile::Outcome outcome) {
    const compile::Request& request = expanded.requests[index];
    try {
      if (const auto* message = std::get_if<std::string>(&outcome)) throw CompileError(*message);
      auto& artifact = std::get<compile::Artifact>(outcome);
      // Nobody takes the binary here, so one that is not in the store was compiled in vain.
      if (!artifact.why_not_stored.empty()) {
        throw CompileError(fmt::format("{} was compiled, but not stored: {}", request.name(),
                                       artifact.why_not_stored));
      }
      ++(supplier.accept(request, std::move(artifact)).was_compiled ? progress.compiled
                                                                    : progress.cached);
    } catch (const CompileError& error) {
      ++progress.failed;
      failures[index] = error.what();
    }
  };
  const auto on_progress = [&](double fraction) {
    progress.fraction = fraction;
    if (options.progress) options.progress(progress);
  };
  const compile::BuildTotals totals =
      compile::build(expanded.requests, {supplier.settings.ptxas_verbose, on_outcome, on_progress},
                     supplier.catalog, supplier.context);
  if (progress.fraction < 1) on_progress(1);

  PrewarmReport report{.requested = expanded.combinations,
                       .distinct = progress.distinct,
                       .cached = progress.cached,
                       .compiled = progress.compiled,
                       .batches = totals.batches,
                       .alone = totals.alone};
  for (auto& [index, message] : failures) {
    const compile::Request& request = expanded.requests[index];
    report.failures.push_back({request.name(), request.recipe.target, std::move(message)});
  }
  return report;
}

}  // namespace stoker::core
