#include <stoker/runtime.hpp>

#include "runtime/api/diagnose.hpp"
#include "runtime/compile/explain.hpp"
#include "runtime/launch/runtime_state.hpp"
#include "runtime/plan/expansion.hpp"
#include "runtime/plan/prewarm.hpp"

namespace stoker {
namespace {

struct Specialization {
  templates::Template definition;
  templates::Scope scope;
  std::string target;
};

Specialization specialize(core::RuntimeState& runtime, Name template_name, Values values,
                          std::string_view target) {
  core::Destination destination = runtime.destination(target);
  const templates::Template definition =
      runtime.compiler.tunings.tuned(template_name.text(), destination.target, destination.model);
  templates::Scope scope = definition.scope(destination.facts);
  definition.bind(scope, values);
  definition.specialize(scope);
  return {definition, scope, std::move(destination.target)};
}

// The distinct kernels of the template's steps.
std::vector<compile::Request> requests_for(core::RuntimeState& runtime, Name template_name,
                                           Values values, std::string_view target) {
  const Specialization wanted = specialize(runtime, template_name, values, target);
  core::ExpandedPlan distinct;
  for (const templates::Scope& step : wanted.definition.steps(wanted.scope))
    distinct.add(runtime.compiler.request(wanted.definition, step, wanted.target));
  return std::move(distinct.requests);
}

compile::Request request_for(core::RuntimeState& runtime, const Source& source,
                             std::string_view target) {
  return runtime.compiler.request(source, runtime.destination(target).target);
}

// Returns the first of the binaries.
Binary obtain(std::span<const compile::Request> requests, core::KernelCompiler& compiler) {
  std::vector<compile::Outcome> outcomes(requests.size());
  compiler.may_wait([&](const std::stop_token& stop) {
    const auto keep = [&](std::size_t i, compile::Outcome outcome) {
      outcomes[i] = std::move(outcome);
    };
    const std::vector<std::size_t> misses = compiler.lookup.look_up(requests, true, keep);
    if (misses.empty()) return;
    const action::Span span(compiler.metrics.trace, "wait", requests[misses.front()].name(),
                            &compiler.metrics.wait_seconds);
    compiler.scheduler.compile(requests, misses,
                               {.on_outcome = keep, .stop = stop, .is_urgent = true});
  });
  Binary first = compiler.accept(requests.front(), std::move(outcomes.front()));
  for (std::size_t i = 1; i < requests.size(); ++i)
    compiler.accept(requests[i], std::move(outcomes[i]));
  return first;
}

Explanation explain(const compile::Request& request, core::KernelCompiler& compiler) {
  const auto checker = compiler.lookup.new_checker();
  if (checker->find(request)) return {request.key.hex(), true, {}};
  const auto missed = compiler.lookup.fetch({&request, 1}, {{0, compile::MissReason::unknown_key}},
                                            false, [](std::size_t, const auto&) {});
  if (missed.empty()) return {request.key.hex(), true, {}};
  Explanation why{request.key.hex(), false,
                  compile::explain_miss(request, *checker, compiler.store)};
  if (missed.front().reason != compile::MissReason::unknown_key) {
    why.reasons.emplace_back("the remote tier has it only for another toolchain or other headers");
  }
  return why;
}

}  // namespace

Runtime::Runtime(const RuntimeOptions& options)
    : state_(std::make_unique<core::RuntimeState>(options)) {}

Runtime::Runtime(std::unique_ptr<core::RuntimeState> state, std::monostate)
    : state_(std::move(state)) {}

Runtime core::RuntimeState::make_runtime(const RuntimeOptions& options, Dependencies dependencies) {
  return {std::make_unique<RuntimeState>(options, std::move(dependencies)), {}};
}

Runtime::Runtime(Runtime&&) noexcept = default;
Runtime& Runtime::operator=(Runtime&&) noexcept = default;
Runtime::~Runtime() = default;

Kernel Runtime::kernel(Name template_name, Values values, const LookupOptions& options) {
  return Kernel(state_->current_device().kernel(template_name, values, options));
}

Kernel Runtime::kernel(const Source& source, std::string_view kernel_name,
                       const LookupOptions& options) {
  return current_device().kernel(source, kernel_name, options);
}

KernelFuture Runtime::request(Name template_name, Values values) {
  return current_device().request(template_name, values);
}

KernelFuture Runtime::request(const Source& source, std::string_view kernel_name) {
  return current_device().request(source, kernel_name);
}

PrewarmReport Runtime::preload(const Plan& plan, const PreloadOptions& options) {
  return core::preload(plan, options, *state_);
}

void Runtime::seal(OnMiss policy, std::function<void(const Miss&)> hook) {
  if (policy == OnMiss::fallback) {
    for (core::DeviceState* device : state_->opened_devices()) device->load_fallback_kernels();
  }
  state_->compiler.seal(policy, std::move(hook));
}

Fit Runtime::probe() { return core::probe(*state_); }

void Runtime::call(Name template_name, List<Argument> arguments, const CallOptions& options) {
  state_->current_device().call(template_name, arguments, options);
}

std::vector<std::size_t> Runtime::workspace_bytes(Name template_name, List<Argument> arguments,
                                                  Values values) {
  return state_->current_device().workspace_bytes(template_name, arguments, values);
}

int Runtime::device_count() { return state_->device_count(); }
Device Runtime::device(int ordinal) { return Device(state_->device(ordinal)); }
Device Runtime::current_device() { return Device(state_->current_device()); }
std::string Runtime::target() { return state_->destination({}).target; }

Source Runtime::render(Name template_name, Values values, std::string_view target) {
  const Specialization wanted = specialize(*state_, template_name, values, target);
  return wanted.definition.render(
      wanted.scope, state_->compiler.backend_for(wanted.target).dialect(wanted.target));
}

Binary Runtime::compile(Name template_name, Values values, std::string_view target) {
  return obtain(requests_for(*state_, template_name, values, target), state_->compiler);
}

Binary Runtime::compile(const Source& source, std::string_view target) {
  return obtain(std::array{request_for(*state_, source, target)}, state_->compiler);
}

Explanation Runtime::why(Name template_name, Values values, std::string_view target) {
  const auto requests = requests_for(*state_, template_name, values, target);
  Explanation first = explain(requests.front(), state_->compiler);
  for (std::size_t i = 1; first.hit && i < requests.size(); ++i) {
    Explanation later = explain(requests[i], state_->compiler);
    if (later.hit) continue;
    later.reasons.insert(later.reasons.begin(), "the missing kernel is " + requests[i].name());
    return later;
  }
  return first;
}

Explanation Runtime::why(const Source& source, std::string_view target) {
  return explain(request_for(*state_, source, target), state_->compiler);
}

PrewarmReport Runtime::prewarm(const Plan& plan, const PrewarmOptions& options) {
  return core::prewarm(plan, options, *state_);
}

Plan Runtime::derive_plan(const Plan& plan, const std::vector<std::string>& targets) {
  return core::derive_plan(plan, targets, *state_);
}

void Runtime::refresh() { state_->compiler.refresh(); }
void Runtime::cancel() noexcept { state_->compiler.cancel(); }

void Runtime::shut_down() { state_->compiler.shut_down(); }

std::vector<std::string> Runtime::template_names() {
  return templates::Template::names(state_->compiler.settings.template_path);
}

TemplateInfo Runtime::describe(Name template_name) {
  return state_->compiler.find_template(template_name.text()).info();
}

CallLayout Runtime::layout(Name template_name, Values values,
                           std::span<const NamedTensor> tensors) {
  core::DeviceState& device = state_->current_device();
  return device.bound(template_name).definition.layout(device.info.facts, values, tensors);
}

Store Runtime::store() { return Store(*state_); }

std::vector<SettingInfo> Runtime::settings() const { return state_->compiler.settings.listing; }

std::vector<BackendStatus> Runtime::diagnose() {
  std::vector<BackendStatus> statuses;
  for (const backends::Backend* backend : state_->compiler.backends())
    statuses.push_back(core::diagnose(*backend, state_->compiler));
  return statuses;
}

Counters Runtime::counters() const {
  const core::KernelCompiler& compiler = state_->compiler;
  const compile::Metrics& metrics = compiler.metrics;
  const auto misses = [&](compile::MissReason reason) {
    return metrics.misses[static_cast<std::size_t>(reason)].load();
  };
  using enum compile::MissReason;
  std::uint64_t memory_hits = 0;
  for (const core::DeviceState* device : state_->opened_devices())
    memory_hits += device->memory_hits.total();
  const cache::Cache::Counts shared = compiler.store.counts();
  return {.memory_hits = memory_hits,
          .store_hits = metrics.store_hits,
          .bundle_hits = metrics.bundle_hits,
          .remote_hits = metrics.remote_hits,
          .misses_new = misses(unknown_key),
          .misses_headers = misses(headers),
          .misses_toolchain = misses(toolchain),
          .misses_damaged = misses(damaged),
          .fallbacks = metrics.fallbacks,
          .compiled = metrics.compiled,
          .failed = metrics.failed,
          .loaded = metrics.loaded,
          .batches = metrics.batches,
          .assembled = metrics.assembled,
          .files_hashed = compiler.stamps.files_hashed(),
          .remote_uploads = shared.uploads,
          .remote_errors = shared.remote_errors,
          .refused = shared.refused,
          .compile_seconds = metrics.compile_seconds,
          .wait_seconds = metrics.wait_seconds,
          .load_seconds = metrics.load_seconds};
}

Plan read_plan(const std::filesystem::path& file) { return templates::read_plan(file); }
Plan parse_plan(std::string_view text) { return templates::parse_plan(text); }
std::string plan_to_json(const Plan& plan) { return templates::plan_to_json(plan); }

}  // namespace stoker
