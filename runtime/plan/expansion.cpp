#include "runtime/plan/expansion.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <variant>

#include "base/text.hpp"
#include "runtime/plan/model_plan.hpp"

namespace stoker::core {
namespace {

using Strings = std::vector<std::string>;

Strings canonical(const Strings& targets, RuntimeState& runtime) {
  Strings names;
  for (const std::string& target : targets) {
    std::string name = runtime.destination(target).target;
    if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  }
  return names;
}

// The targets of one item, where a call has asked for `asked`. An empty name is the Runtime's own.
Strings targets_of(const Plan::Item& item, const Plan& plan, const Strings& asked,
                   RuntimeState& runtime) {
  if (item.targets.empty()) {
    const Strings& named = asked.empty() ? plan.targets : asked;
    return named.empty() ? Strings{""} : canonical(named, runtime);
  }
  Strings own = canonical(item.targets, runtime);
  const Strings allowed = asked.empty() ? own : canonical(asked, runtime);
  std::erase_if(own,
                [&](const std::string& name) { return std::ranges::count(allowed, name) == 0; });
  return own;
}

Destination as_planned(Destination destination, const Plan& plan) {
  for (const auto& [fact, value] : plan.facts) destination.facts[fact] = value;
  if (!plan.device_model.empty()) destination.model = plan.device_model;
  return destination;
}

// The device's own value, or a history's, would silently take the place of a misspelt fact. It is
// no error, since a template may have facts of its own.
void warn_of_misspelt_facts(const Plan& plan, const action::Log& log) {
  Facts given = plan.facts;
  for (const Plan::Item& item : plan.items) given.insert(item.facts.begin(), item.facts.end());
  const auto bare = [](const std::string& fact) { return fact.substr(fact.find('.') + 1); };
  Strings absent;
  for (const char* fact : backends::kDeviceFacts) {
    if (given.erase(fact) == 0) absent.push_back(bare(fact));
  }
  for (const auto& [fact, value] : given) {
    if (fact.starts_with("target.")) continue;
    if (const std::string hint = did_you_mean(bare(fact), absent); !hint.empty()) {
      log.warn(fmt::format("no device has a fact '{}'{}", bare(fact), hint));
    }
  }
}

// Visits the kernels of one item for each of its targets.
class Walk {
 public:
  // Where an item goes, given one of its targets. The answer lasts until the next question.
  using Locate = std::function<const Destination&(const std::string& target)>;

  Walk(KernelCompiler& compiler, const std::stop_token& stop, ExpandedPlan& expanded,
       std::function<void(PlannedKernel)> on_kernel, bool with_remote = false)
      : compiler_(compiler),
        stop_(stop),
        expanded_(expanded),
        on_kernel_(std::move(on_kernel)),
        with_remote_(with_remote) {}

  void visit(const Plan::Item& item, const Strings& targets, const Locate& locate) {
    if (targets.empty()) return;
    std::visit([&](const auto& held) { visit_all(held, targets, locate); }, item);
  }

 private:
  void visit_all(const Source& source, const Strings& targets, const Locate& locate) {
    poll();
    for (const std::string& target : targets) {
      ++expanded_.combinations;
      on_kernel_({compiler_.request(source, locate(target).target)});
    }
  }

  void visit_all(const Plan::Sweep& sweep, const Strings& targets, const Locate& locate) {
    for (const std::string& target : targets) visit_sweep(sweep, locate(target));
  }

  void visit_all(const Plan::Model& model, const Strings& targets, const Locate& locate) {
    const ModelPlan plan(model, compiler_);
    for (const std::string& target : targets) {
      const Destination& destination = locate(target);
      for (const Plan::Sweep& sweep : plan.sweeps(destination, expanded_.skipped)) {
        visit_sweep(sweep, destination);
      }
    }
  }

  void visit_all(const Plan::History& history, const Strings& targets, const Locate& locate) {
    History earlier_work = read_history(history, compiler_, with_remote_);
    for (EarlierCall& call : earlier_work.calls) {
      // A call's arguments name its targets, so it cannot be made for another.
      const std::string& own = call.entry.target;
      const auto is_wanted = [&](const std::string& target) {
        return own.empty() ||
               contains(own, target.substr(0, target.find_last_of("0123456789") + 1));
      };
      if (std::ranges::any_of(targets, is_wanted)) {
        expanded_.calls.push_back(std::move(call));
      } else {
        expanded_.skipped.push_back(
            {call.entry.name, join(targets, ", "), "it is a compiler call for " + own});
      }
    }
    for (const compile::Request& earlier : earlier_work.kernels) {
      for (const std::string& target : targets) {
        poll();
        const bool keeps_target = target.empty() && compiler_.settings.target.empty();
        visit_earlier(earlier, locate(keeps_target ? earlier.recipe.target : target));
      }
    }
  }

  void visit_earlier(const compile::Request& earlier, const Destination& destination) {
    auto answer = ask_again(earlier, destination, compiler_);
    if (auto* reason = std::get_if<std::string>(&answer)) {
      expanded_.skipped.push_back({earlier.name(), destination.target, std::move(*reason)});
      return;
    }
    ++expanded_.combinations;
    if (!earlier.template_name.empty()) {
      expanded_.tuned.insert({earlier.template_name, destination.target, destination.model});
    }
    for (PlannedKernel& kernel : std::get<std::vector<PlannedKernel>>(answer)) {
      if (kernel.template_name.empty()) expanded_.stored_sources.insert(kernel.request.key);
      on_kernel_(std::move(kernel));
    }
  }

  void visit_sweep(const Plan::Sweep& sweep, const Destination& destination) {
    std::uint64_t combinations = 0;
    for (const templates::Template& definition :
         compiler_.tunings.variants(sweep.template_name, destination.target, destination.model)) {
      combinations = visit_variant(definition, sweep, destination);
      expanded_.tuned.insert({definition.name(), destination.target, destination.model});
    }
    expanded_.combinations += combinations;
  }

  // Under the fallback policy, a plan needs its fallback kernels too.
  std::uint64_t visit_variant(const templates::Template& definition, const Plan::Sweep& sweep,
                              const Destination& destination) {
    const bool with_general = compiler_.policy() == OnMiss::fallback && definition.has_fallback();
    const auto add = [&](const templates::Scope& scope) {
      for (const templates::Scope& step : definition.steps(scope))
        on_kernel_(
            {series_.request(definition, step, destination.target), sweep.template_name, step});
    };
    const auto on_distinct = [&](const templates::Scope& scope) {
      poll();
      add(scope);
      if (with_general) add(definition.fallback(scope));
    };
    return definition.enumerate(sweep, destination.facts, on_distinct, [this] { poll(); });
  }

  void poll() const {
    if (compiler_.is_cancelled() || stop_.stop_requested()) throw Cancelled();
  }

  KernelCompiler& compiler_;
  KernelCompiler::Series series_{compiler_};
  const std::stop_token& stop_;
  ExpandedPlan& expanded_;
  const std::function<void(PlannedKernel)> on_kernel_;
  const bool with_remote_;
};

// A sweep that several targets have in common is listed once.
std::vector<Plan::Item> sweeps_of(const Plan::Item& item, const Plan& plan, const Strings& targets,
                                  RuntimeState& runtime) {
  const ModelPlan model(std::get<Plan::Model>(item), runtime.compiler);
  std::vector<Plan::Item> items;
  std::vector<PrewarmReport::Failure> unserved;
  for (const std::string& target : targets) {
    Destination destination = as_planned(runtime.destination(target), plan);
    const ItemFacts own(destination.facts, item.facts);
    for (Plan::Sweep& sweep : model.sweeps(destination, unserved)) {
      const auto known = std::ranges::find_if(items, [&](const Plan::Item& other) {
        const auto& held = std::get<Plan::Sweep>(other);
        return held.template_name == sweep.template_name && held.with == sweep.with;
      });
      Plan::Item& added = known != items.end() ? *known : items.emplace_back(std::move(sweep));
      added.targets.push_back(target);
      added.facts = item.facts;
    }
  }
  return items;
}

}  // namespace

ItemFacts::ItemFacts(Facts& plan, const Facts& item) : plan_(plan) {
  for (const auto& [name, value] : item) {
    const auto [fact, is_new] = plan.try_emplace(name);
    earlier_.emplace_back(fact, is_new ? std::nullopt : std::optional(fact->second));
    fact->second = value;
  }
}

ItemFacts::~ItemFacts() {
  for (const auto& [fact, value] : earlier_) {
    if (value) {
      fact->second = *value;
    } else {
      plan_.erase(fact);
    }
  }
}

std::size_t ExpandedPlan::add(compile::Request request) {
  const auto [place, is_new] = places.emplace(request.local_key(), requests.size());
  if (is_new) requests.push_back(std::move(request));
  return place->second;
}

std::optional<Destination> own_destination(const Plan& plan, const Strings& targets,
                                           RuntimeState& runtime) {
  const auto goes_there = [](const Plan::Item& item) {
    return item.targets.empty() && !std::holds_alternative<Plan::History>(item);
  };
  if (!targets.empty() || !plan.targets.empty() || std::ranges::none_of(plan.items, goes_there))
    return std::nullopt;
  return runtime.destination({});
}

ExpandedPlan expand(const Plan& plan, const Strings& targets, RuntimeState& runtime,
                    const std::stop_token& stop, const std::optional<Destination>& here,
                    bool with_remote) {
  warn_of_misspelt_facts(plan, runtime.compiler.log);
  ExpandedPlan expanded;
  Walk walk(
      runtime.compiler, stop, expanded,
      [&](PlannedKernel kernel) { expanded.add(std::move(kernel.request)); }, with_remote);
  std::map<std::string, Destination> destinations;
  Strings unserved = plan.items.empty() ? Strings() : canonical(targets, runtime);
  for (const Plan::Item& item : plan.items) {
    const Strings own = targets_of(item, plan, targets, runtime);
    for (const std::string& target : own) std::erase(unserved, target);
    std::optional<ItemFacts> facts;
    walk.visit(item, own, [&](const std::string& target) -> const Destination& {
      const auto [known, is_new] = destinations.try_emplace(target);
      if (is_new)
        known->second =
            as_planned(target.empty() && here ? *here : runtime.destination(target), plan);
      facts.emplace(known->second.facts, item.facts);
      return known->second;
    });
  }
  // A check of nothing would pass.
  if (!unserved.empty()) {
    throw InputError(fmt::format("no item of the plan is for {}", join(unserved, " or ")));
  }
  return expanded;
}

void expand_for_device(const Plan& plan, const DeviceInfo& device, RuntimeState& runtime,
                       const std::stop_token& stop, ExpandedPlan& expanded,
                       const std::function<void(PlannedKernel)>& on_kernel) {
  Walk walk(runtime.compiler, stop, expanded, on_kernel);
  const Destination destination{device.target, device.facts, device.name};
  for (const Plan::Item& item : plan.items) {
    walk.visit(item, targets_of(item, plan, {device.target}, runtime),
               [&](const std::string&) -> const Destination& { return destination; });
  }
}

Plan derive_plan(const Plan& plan, const Strings& targets, RuntimeState& runtime) {
  warn_of_misspelt_facts(plan, runtime.compiler.log);
  Plan derived{.targets = canonical(targets.empty() ? plan.targets : targets, runtime),
               .facts = plan.facts,
               .device_model = runtime.compiler.tunings.model_for(plan.device_model)};
  for (const Plan::Item& item : plan.items) {
    Strings own = targets_of(item, plan, targets, runtime);
    if (own.empty()) continue;
    if (!std::holds_alternative<Plan::Model>(item)) {
      derived.items.push_back(item);
      if (!item.targets.empty()) derived.items.back().targets = own;
      continue;
    }
    if (own.front().empty()) {
      // The plan is to give the same kernels on a machine without this device.
      Destination here = runtime.destination({});
      std::erase_if(here.facts, [](const auto& fact) { return fact.first.starts_with("target."); });
      derived.facts.merge(here.facts);
      if (derived.device_model.empty()) derived.device_model = here.model;
      derived.targets = own = {here.target};
    }
    for (Plan::Item& sweep : sweeps_of(item, derived, own, runtime)) {
      if (item.targets.empty() && sweep.targets == derived.targets) sweep.targets.clear();
      derived.items.push_back(std::move(sweep));
    }
  }
  return derived;
}

}  // namespace stoker::core
