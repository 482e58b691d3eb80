#include "runtime/core/prewarm.hpp"

#include <fmt/core.h>

#include <functional>
#include <map>
#include <numeric>

namespace stoker::core {
namespace {

using OnSpecialization =
    std::function<void(const Plan::Sweep&, const templates::Template&, const templates::Scope&)>;

// Returns the number of combinations. Under the fallback policy, a plan needs its general kernels
// too.
std::uint64_t for_each_kernel(const Plan& plan, const Facts& facts, Supplier& supplier,
                              const OnSpecialization& on_specialization,
                              const std::function<void(const Source&)>& on_source) {
  std::uint64_t combinations = 0;
  for (const Plan::Item& item : plan.items) {
    const auto* sweep = std::get_if<Plan::Sweep>(&item);
    if (sweep == nullptr) {
      ++combinations;
      on_source(std::get<Source>(item));
      continue;
    }
    const templates::Template definition = supplier.find_template(sweep->template_name);
    const bool with_general = supplier.policy() == OnMiss::fallback && definition.has_fallback();
    combinations += definition.enumerate(*sweep, facts, [&](const templates::Scope& scope) {
      if (supplier.context.cancelled) throw Cancelled();
      on_specialization(*sweep, definition, scope);
      if (with_general) on_specialization(*sweep, definition, definition.fallback(scope));
    });
  }
  return combinations;
}

// `use` gets each binary, and may throw to have it counted as failed. Without one, nobody takes the
// binaries, so one that is not in the store was compiled in vain.
PrewarmReport supply_all(const ExpandedPlan& plan, Supplier& supplier, const std::stop_token& stop,
                         const std::function<void(const PrewarmProgress&)>& report_progress,
                         const std::function<void(std::size_t, const Binary&)>& use) {
  PrewarmProgress progress{.distinct = plan.requests.size()};
  std::map<std::size_t, std::string> failures;
  const auto on_outcome = [&](std::size_t index, compile::Outcome outcome) {
    const compile::Request& request = plan.requests[index];
    try {
      if (const auto* artifact = std::get_if<compile::Artifact>(&outcome);
          !use && artifact && !artifact->why_not_stored.empty()) {
        throw CompileError(fmt::format("{} was compiled, but not stored: {}", request.name(),
                                       artifact->why_not_stored));
      }
      const Binary binary = supplier.accept(request, std::move(outcome));
      if (use) use(index, binary);
      ++(binary.was_compiled ? progress.compiled : progress.cached);
    } catch (const Error& error) {
      ++progress.failed;
      failures[index] = error.what();
    }
  };
  const auto on_progress = [&](double fraction) {
    progress.fraction = fraction;
    if (report_progress) report_progress(progress);
  };
  const compile::BuildOptions options{.on_outcome = on_outcome,
                                      .on_progress = on_progress,
                                      .should_stop = [&] { return stop.stop_requested(); }};
  const compile::BuildTotals totals =
      compile::build(plan.requests, supplier.look_up(plan.requests, options), options,
                     supplier.catalog, supplier.context);
  if (progress.fraction < 1) on_progress(1);

  PrewarmReport report{.requested = plan.combinations,
                       .distinct = progress.distinct,
                       .cached = progress.cached,
                       .compiled = progress.compiled,
                       .batches = totals.batches,
                       .alone = totals.alone};
  for (auto& [index, message] : failures) {
    const compile::Request& request = plan.requests[index];
    report.failures.push_back({request.name(), request.recipe.target, std::move(message)});
  }
  return report;
}

PrewarmReport load_all(const Plan& plan, const std::vector<int>& ordinals, RuntimeState& runtime,
                       const std::stop_token& stop,
                       const std::function<void(const PrewarmProgress&)>& report_progress) {
  Supplier& supplier = runtime.supplier;
  ExpandedPlan expanded;
  std::map<std::size_t, std::map<std::pair<int, cache::Digest>, DeviceState::Wanted>> takers;
  for (const int ordinal : ordinals) {
    DeviceState& device = runtime.device(ordinal);
    const auto add = [&](const DeviceState::Wanted& wanted) {
      takers[expanded.add(wanted.request)].emplace(std::pair(ordinal, wanted.id), wanted);
    };
    expanded.combinations += for_each_kernel(
        plan, device.info.facts, supplier,
        [&](const Plan::Sweep& sweep, const templates::Template&, const templates::Scope& scope) {
          add(device.want(device.bound(sweep.template_name), scope));
        },
        [&](const Source& source) {
          add(device.want(supplier.request(source, device.info.target), {}));
        });
  }

  std::uint64_t loaded = 0;
  PrewarmReport report = supply_all(
      expanded, supplier, stop, report_progress, [&](std::size_t index, const Binary& binary) {
        for (const auto& [place, wanted] : takers[index]) {
          DeviceState& device = runtime.device(place.first);
          // Source without an entry may hold several kernels, and any of them may be asked for.
          for (const KernelInfo& kernel : binary.kernels) {
            if (!binary.symbol.empty() && kernel.symbol != binary.symbol) continue;
            device.load(binary.symbol.empty() ? device.want(wanted.request, kernel.symbol) : wanted,
                        binary);
            ++loaded;
          }
        }
      });
  report.loaded = loaded;
  return report;
}

}  // namespace

std::size_t ExpandedPlan::add(compile::Request request) {
  const auto [place, is_new] = places.emplace(request.local_key(), requests.size());
  if (is_new) requests.push_back(std::move(request));
  return place->second;
}

ExpandedPlan expand(const Plan& plan, const std::vector<std::string>& targets,
                    RuntimeState& runtime) {
  Supplier& supplier = runtime.supplier;
  std::vector<std::string> chosen = targets.empty() ? plan.targets : targets;
  if (chosen.empty()) chosen.emplace_back();

  ExpandedPlan expanded;
  for (const std::string& name : chosen) {
    Destination destination = runtime.destination(name);
    for (const auto& [fact, value] : plan.facts) destination.facts[fact] = value;
    expanded.combinations += for_each_kernel(
        plan, destination.facts, supplier,
        [&](const Plan::Sweep&, const templates::Template& definition,
            const templates::Scope& scope) {
          expanded.add(supplier.request(definition, scope, destination.target));
        },
        [&](const Source& source) { expanded.add(supplier.request(source, destination.target)); });
  }
  return expanded;
}

PrewarmReport prewarm(const Plan& plan, const PrewarmOptions& options, RuntimeState& runtime) {
  const ExpandedPlan expanded = expand(plan, options.targets, runtime);
  PrewarmReport report;
  runtime.supplier.may_wait([&](const std::stop_token& stop) {
    report = supply_all(expanded, runtime.supplier, stop, options.progress, nullptr);
  });
  return report;
}

PrewarmReport preload(const Plan& plan, const PreloadOptions& options, RuntimeState& runtime) {
  std::vector<int> ordinals = options.devices;
  if (ordinals.empty()) {
    ordinals.resize(runtime.device_count());
    std::iota(ordinals.begin(), ordinals.end(), 0);
  }
  PrewarmReport report;
  runtime.supplier.may_wait([&](const std::stop_token& stop) {
    report = load_all(plan, ordinals, runtime, stop, options.progress);
  });
  return report;
}

}  // namespace stoker::core
