#include <stoker/runtime.hpp>

#include "base/encoding.hpp"
#include "base/files.hpp"
#include "runtime/compile/explain.hpp"
#include "runtime/core/diagnose.hpp"
#include "runtime/core/prewarm.hpp"
#include "runtime/core/runtime_state.hpp"

namespace stoker {
namespace {

struct Specialization {
  templates::Template definition;
  templates::Scope scope;
  std::string target;
};

Specialization specialize(core::RuntimeState& runtime, Name template_name, Values values,
                          std::string_view target) {
  const templates::Template definition = runtime.supplier.find_template(template_name.text());
  core::Destination destination = runtime.destination(target);
  templates::Scope scope = definition.scope(destination.facts);
  definition.bind(scope, values);
  definition.specialize(scope);
  return {definition, scope, std::move(destination.target)};
}

compile::Request request_for(core::RuntimeState& runtime, Name template_name, Values values,
                             std::string_view target) {
  const Specialization wanted = specialize(runtime, template_name, values, target);
  return runtime.supplier.request(wanted.definition, wanted.scope, wanted.target);
}

compile::Request request_for(core::RuntimeState& runtime, const Source& source,
                             std::string_view target) {
  return runtime.supplier.request(source, runtime.destination(target).target);
}

Explanation explain(const compile::Request& request, core::Supplier& supplier) {
  compile::Finder finder(supplier.context);
  if (finder.find(request)) return {request.key.hex(), true, {}};
  return {request.key.hex(), false, compile::explain_miss(request, finder, supplier.context)};
}

}  // namespace

Runtime::Runtime(const RuntimeOptions& options)
    : state_(std::make_unique<core::RuntimeState>(options)) {}
Runtime::Runtime(Runtime&&) noexcept = default;
Runtime& Runtime::operator=(Runtime&&) noexcept = default;
Runtime::~Runtime() = default;

Kernel Runtime::kernel(Name template_name, Values values, const LookupOptions&) {
  return Kernel(state_->current_device().kernel(template_name, values));
}

Kernel Runtime::kernel(const Source& source, std::string_view kernel_name, const LookupOptions&) {
  return current_device().kernel(source, kernel_name);
}

void Runtime::call(Name template_name, List<Argument> arguments, const CallOptions& options) {
  state_->current_device().call(template_name, arguments, options);
}

int Runtime::device_count() { return state_->device_count(); }
Device Runtime::device(int ordinal) { return Device(state_->device(ordinal)); }
Device Runtime::current_device() { return Device(state_->current_device()); }
std::string Runtime::target() { return state_->destination({}).target; }

Source Runtime::render(Name template_name, Values values, std::string_view target) {
  const Specialization wanted = specialize(*state_, template_name, values, target);
  return wanted.definition.render(wanted.scope,
                                  backends::backend_for(wanted.target).dialect(wanted.target));
}

Binary Runtime::compile(Name template_name, Values values, std::string_view target) {
  return state_->supplier.obtain(request_for(*state_, template_name, values, target), true);
}

Binary Runtime::compile(const Source& source, std::string_view target) {
  return state_->supplier.obtain(request_for(*state_, source, target), true);
}

Explanation Runtime::why(Name template_name, Values values, std::string_view target) {
  return explain(request_for(*state_, template_name, values, target), state_->supplier);
}

Explanation Runtime::why(const Source& source, std::string_view target) {
  return explain(request_for(*state_, source, target), state_->supplier);
}

PrewarmReport Runtime::prewarm(const Plan& plan, const PrewarmOptions& options) {
  return core::prewarm(plan, options, *state_);
}

void Runtime::refresh() { state_->supplier.refresh(); }
void Runtime::cancel() noexcept { state_->supplier.context.cancelled = true; }

std::vector<std::string> Runtime::template_names() {
  return templates::Template::names(state_->supplier.settings.template_path);
}

TemplateInfo Runtime::describe(Name template_name) {
  return state_->supplier.find_template(template_name.text()).info();
}

CallLayout Runtime::layout(Name template_name, Values values,
                           std::span<const NamedTensor> tensors) {
  const templates::Template definition = state_->supplier.find_template(template_name.text());
  return definition.layout(state_->current_device().info.facts, values, tensors);
}

Store Runtime::store() { return Store(*state_); }

std::vector<SettingInfo> Runtime::settings() const { return state_->supplier.settings.listing; }

std::vector<BackendStatus> Runtime::diagnose() {
  std::vector<BackendStatus> statuses;
  for (const backends::Backend* backend : backends::all_backends())
    statuses.push_back(core::diagnose(*backend, state_->supplier));
  return statuses;
}

Counters Runtime::counters() const {
  const compile::Context& context = state_->supplier.context;
  return {.store_hits = context.store_hits,
          .compiled = context.compiled,
          .failed = context.failed,
          .batches = context.batches,
          .assembled = context.assembled,
          .files_hashed = context.stamps.files_hashed()};
}

Plan read_plan(const std::filesystem::path& file) { return templates::read_plan(file); }

Source read_source(const std::filesystem::path& file) {
  constexpr std::size_t kLargestSource = 64 << 20;
  const fs::path path = absolute_path(file);
  return {.text = read_text(file, kLargestSource),
          .include_dirs = {path.parent_path()},
          .name = path.filename()};
}

std::string_view version() { return STOKER_VERSION; }

}  // namespace stoker
