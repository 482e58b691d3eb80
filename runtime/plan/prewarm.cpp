#include "runtime/plan/prewarm.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <future>
#include <map>
#include <numeric>
#include <utility>

#include "runtime/plan/expansion.hpp"
#include "runtime/plan/replay.hpp"

namespace stoker::core {
namespace {

using OnProgress = std::function<void(const PrewarmProgress&)>;
using Use = std::function<void(std::size_t index, const AcceptedBinary&)>;

// What has become of a plan's kernels so far. They come in any order, and are reported in the
// plan's.
class Tally {
 public:
  // `use` gets each binary, and may throw to have it counted as failed. Without one, nobody takes
  // the binaries, so one that is not in the store was compiled in vain.
  Tally(const ExpandedPlan& plan, KernelCompiler& compiler, Use use = {})
      : plan_(plan), compiler_(compiler), use_(std::move(use)) {
    progress.distinct = plan.requests.size();
  }

  void add(std::size_t index, compile::Outcome outcome) {
    const compile::Request& request = plan_.requests[index];
    if (auto* failure = std::get_if<compile::CompileFailure>(&outcome);
        failure != nullptr && plan_.stored_sources.contains(request.key))
      failure->diagnostics = with_advice_on_history(failure->diagnostics);
    try {
      if (const auto* artifact = std::get_if<compile::Artifact>(&outcome);
          !use_ && artifact && !artifact->why_not_stored.empty()) {
        throw CompileError(fmt::format("{} was compiled, but not stored: {}", request.name(),
                                       artifact->why_not_stored));
      }
      const AcceptedBinary binary = use_ ? compiler_.accept_for_loading(request, std::move(outcome))
                                         : compiler_.accept(request, std::move(outcome));
      if (use_) use_(index, binary);
      note_spills(index, binary);
      successes_[index] = binary.was_compiled;
      ++(binary.was_compiled ? progress.compiled : progress.cached);
    } catch (const Error& error) {
      fail(index, error.what());
    }
  }

  // A plan that is larger than the store pushes its own first kernels out, whether the later ones
  // were compiled or fetched.
  void fail_evicted() {
    if (progress.compiled == 0 && compiler_.metrics.remote_hits == fetched_before_) return;
    for (const auto& [index, was_compiled] : successes_) {
      const auto entries = compiler_.store.find(plan_.requests[index].key).entries;
      if (std::ranges::any_of(entries, &cache::Entry::has_binary)) continue;
      --(was_compiled ? progress.compiled : progress.cached);
      fail(index, fmt::format("it was evicted to make room for later kernels{}; raise {}",
                              was_compiled ? "" : ", or could not be stored",
                              compiler_.settings.spelling("CACHE_MAX_SIZE")));
    }
  }

  // Kernels that went to a temporary store, or that a shared directory did not take, are not where
  // the next machine will look for them.
  void fail_misplaced() {
    compiler_.store.publish();
    const std::string cause = compiler_.store.write_failure();
    if (cause.empty()) return;
    const std::string message = fmt::format("it did not reach the store in {}: {}",
                                            compiler_.settings.spelling("CACHE_DIR"), cause);
    for (const auto& [index, was_compiled] : successes_) {
      if (failures_.contains(index) ||
          (!was_compiled && compiler_.store.is_in_place(plan_.requests[index].key)))
        continue;
      --(was_compiled ? progress.compiled : progress.cached);
      fail(index, message);
    }
  }

  PrewarmReport report() const {
    PrewarmReport report{.requested = plan_.combinations,
                         .distinct = progress.distinct,
                         .cached = progress.cached,
                         .compiled = progress.compiled,
                         .skipped = plan_.skipped};
    for (const auto& [index, failure] : failures_) report.failures.push_back(failure);
    for (const auto& [index, spill] : spills_) report.spills.push_back(spill);
    return report;
  }

  PrewarmProgress progress;

 private:
  void fail(std::size_t index, const std::string& message) {
    const compile::Request& request = plan_.requests[index];
    failures_[index] = {request.name(), request.recipe.target, message};
    ++progress.failed;
  }

  void note_spills(std::size_t index, const Binary& binary) {
    for (const KernelInfo& kernel : binary.kernels) {
      if (kernel.spills == 0) continue;
      std::string name = plan_.requests[index].name();
      if (binary.kernels.size() > 1) name += fmt::format(" ({})", kernel.symbol);
      spills_.emplace(index,
                      PrewarmReport::Spill{name, binary.target, kernel.spills, kernel.local_bytes});
    }
  }

  const ExpandedPlan& plan_;
  KernelCompiler& compiler_;
  const Use use_;
  const std::uint64_t fetched_before_ = compiler_.metrics.remote_hits;
  std::map<std::size_t, bool> successes_;  // Whether each was compiled.
  std::map<std::size_t, PrewarmReport::Failure> failures_;
  std::multimap<std::size_t, PrewarmReport::Spill> spills_;
};

// One target's lack of a compiler does not stop the others. Where all lack one, the scheduler
// throws.
void fail_targets_without_compiler(const ExpandedPlan& plan, std::vector<std::size_t>& misses,
                                   KernelCompiler& compiler, Tally& tally) {
  const auto recipe_of = [&](std::size_t index) -> auto& { return plan.requests[index].recipe; };
  std::map<std::string, std::size_t> first_misses;
  for (const std::size_t index : misses) first_misses.emplace(recipe_of(index).target, index);
  if (first_misses.size() < 2) return;

  std::map<std::string, std::exception_ptr> problems;
  const auto checker = compiler.lookup.new_checker();
  for (const auto& [target, index] : first_misses) {
    try {
      checker->identity(recipe_of(index));
    } catch (const ToolchainError&) {
      problems[target] = std::current_exception();
    }
  }
  if (problems.size() == first_misses.size()) return;
  std::erase_if(misses, [&](std::size_t index) {
    const auto problem = problems.find(recipe_of(index).target);
    if (problem != problems.end()) tally.add(index, problem->second);
    return problem != problems.end();
  });
}

PrewarmReport supply_all(const ExpandedPlan& plan, KernelCompiler& compiler,
                         const std::stop_token& stop, const OnProgress& report_progress,
                         const Use& use = {}) {
  Tally tally(plan, compiler, use);
  const auto on_progress = [&](double fraction) {
    tally.progress.fraction = fraction;
    if (report_progress) report_progress(tally.progress);
  };
  const compile::Scheduler::BulkOptions options{
      .on_outcome = std::bind_front(&Tally::add, &tally), .on_progress = on_progress, .stop = stop};
  // Upload first, or other machines would compile kernels that this one already has.
  if (!use) compiler.lookup.share(plan.requests);
  std::vector<std::size_t> misses =
      compiler.lookup.look_up(plan.requests, false, options.on_outcome);
  fail_targets_without_compiler(plan, misses, compiler, tally);
  const compile::Scheduler::Totals totals =
      compiler.scheduler.compile(plan.requests, misses, options);
  if (tally.progress.fraction < 1) on_progress(1);
  if (!use) {
    tally.fail_evicted();
    tally.fail_misplaced();
  }

  PrewarmReport report = tally.report();
  report.batches = totals.batches;
  report.alone = totals.alone;
  return report;
}

PrewarmReport check_all(const ExpandedPlan& plan, KernelCompiler& compiler) {
  compiler.lookup.look_again();  // The answer is for the headers as they are now.
  Tally tally(plan, compiler);
  const auto missed =
      compiler.lookup.search(plan.requests, false, std::bind_front(&Tally::add, &tally));
  tally.fail_evicted();
  tally.fail_misplaced();
  PrewarmReport report = tally.report();
  for (const auto& [index, reason] : missed) {
    report.missing.push_back(describe_miss(plan.requests[index], reason));
  }
  return report;
}

KernelRequest wanted_by(DeviceState& device, PlannedKernel kernel) {
  if (kernel.template_name.empty()) return device.want(std::move(kernel.request), {});
  const BoundTemplate& origin = device.bound(kernel.template_name);
  return kernel.is_amended ? device.want(origin, kernel.scope)
                           : DeviceState::want(origin, kernel.scope, std::move(kernel.request));
}

PrewarmReport load_all(const Plan& plan, const std::vector<int>& ordinals, RuntimeState& runtime,
                       const std::stop_token& stop, const OnProgress& report_progress) {
  runtime.compiler.follow_changes();  // Now, or it would undo this preload halfway.
  ExpandedPlan expanded;
  std::map<std::size_t, std::map<std::pair<int, Digest>, KernelRequest>> takers;
  std::future<void> head_start;
  // Start again if refresh() ran meanwhile, or kernels of the old templates would count as current.
  std::uint64_t generation = 0;
  do {
    generation = runtime.compiler.generation();
    expanded = {};
    takers.clear();
    for (const int ordinal : ordinals) {
      DeviceState& device = runtime.device(ordinal);
      expand_for_device(plan, device.info, runtime, stop, expanded, [&](PlannedKernel kernel) {
        KernelRequest wanted = wanted_by(device, std::move(kernel));
        const std::size_t index = expanded.add(wanted.request);
        const std::pair place(ordinal, wanted.id);
        // Checking a compiler and its headers takes as long as expanding hundreds of kernels.
        if (!head_start.valid()) head_start = runtime.compiler.lookup.look_ahead(wanted.request);
        takers[index].emplace(place, std::move(wanted));
      });
    }
  } while (generation != runtime.compiler.generation());

  std::uint64_t loaded = 0;
  const auto load = [&](std::size_t index, const AcceptedBinary& binary) {
    for (const auto& [place, wanted] : std::exchange(takers[index], {})) {
      DeviceState& device = runtime.device(place.first);
      // Source without an entry may hold several kernels, and any of them may be asked for.
      for (const KernelInfo& kernel : binary.kernels) {
        if (!binary.symbol.empty() && kernel.symbol != binary.symbol) continue;
        if (binary.symbol.empty()) {
          device.load(DeviceState::want(wanted.request, kernel.symbol, generation), binary);
        } else {
          device.load(wanted, binary);
        }
        ++loaded;
      }
    }
  };
  PrewarmReport report = supply_all(expanded, runtime.compiler, stop, report_progress, load);
  report.loaded = loaded;
  return report;
}

}  // namespace

PrewarmReport prewarm(const Plan& plan, const PrewarmOptions& options, RuntimeState& runtime) {
  const std::optional<Destination> here = own_destination(plan, options.targets, runtime);
  PrewarmReport report;
  runtime.compiler.may_wait([&](const std::stop_token& stop) {
    const ExpandedPlan expanded = expand(plan, options.targets, runtime, stop, here, true);
    report = options.check ? check_all(expanded, runtime.compiler)
                           : supply_all(expanded, runtime.compiler, stop, options.progress);
    replay_calls(expanded.calls, options, runtime.compiler, stop, report);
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
  runtime.compiler.may_wait([&](const std::stop_token& stop) {
    report = load_all(plan, ordinals, runtime, stop, options.progress);
  });
  return report;
}

}  // namespace stoker::core
